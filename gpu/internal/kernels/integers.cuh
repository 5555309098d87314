// Reduces drawn noise into a prime, at either end of a column pass.
#pragma once
#include "columns.cuh"

struct Integers {
  const u64 *words;    // as noise.cuh writes them; null if the block draws them itself
  const Factor *scale; // by prime; null means 1
  u32 rows;            // per polynomial; 0 for bytes
  u32 negate;

  INLINE const signed char *bytes(const Columns &t) const { return (const signed char *)global(words) + ((u64)t.k << t.log_n); }
};

// Sets r to flooding noise, below 4q.
template <class Place> INLINE void reduce_flood(u64 (&r)[8], const Integers &n, const Prime &p, const Place &t) {
  Wide f(p);
  const u64 *row = global(n.words) + ((u64)(t.k * n.rows + n.rows - 1) << t.log_n);
  // A negative number is taken as unsigned at first, and then is too large by 2^64 to the power of its rows.
  u64 excess = p.word.value;
  u32 negative = 0;
  t.each(row, false, [&](int e, u64 top) { r[e] = top, negative |= top >> 63 << e; });
  if (n.rows == 1) EACH(e) r[e] = reduce(r[e], p);
#pragma unroll 1
  for (u32 l = 1; l < n.rows; l++) {
    row -= 1u << t.log_n;
    t.each(row, false, [&](int e, u64 word) { r[e] = reduce(r[e], word, p); });
    excess = f.scale(excess, p.word);
  }
  EACH(e) r[e] = f.subtract(r[e], negative >> e & 1 ? excess : 0);
}

// Adds noise that is stored, or that the block drew into bytes.
template <class Place> INLINE void add_integers(u64 (&x)[8], const Integers &n, u32 i, const Prime &p, const Place &t, const signed char *drawn = nullptr) {
  Wide f(p);
  u64 r[8];
  if (drawn) {
    EACH(e) r[e] = f.q + drawn[lane() + 32 * e];
  } else if (n.rows == 0) {
    t.each(n.bytes(t), false, [&](int e, i64 small) { r[e] = f.q + small; });
  } else {
    reduce_flood(r, n, p, t);
  }
  if (n.scale) {
    Factor w = load(n.scale + i);
    EACH(e) r[e] = f.scale(r[e], w);
  }
  EACH(e) x[e] = f.add(x[e], n.negate ? f.q4 - r[e] : r[e]);
}

// Adds small noise to canonical coefficients.
template <class Place> INLINE void add_to_source(u64 (&y)[8], Integers n, u32 i, const Prime &p, const Place &t, const signed char *drawn = nullptr) {
  n.rows = 0;
  add_integers(y, n, i, p, t, drawn);
  EACH(e) y[e] = Wide(p).canonical(y[e]);
}
