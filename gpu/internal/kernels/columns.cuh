// The column pass: the log N - 8 stages that join entries of different chunks.
//
// A block owns a tile, a few whole columns. Neighbouring threads take
// neighbouring columns, so every access is contiguous across the tile's width.
// The rounds are a loop, so that one kernel serves every degree.
#pragma once
#include "butterflies.cuh"
#include "view.cuh"

// A thread's place in a launch. In the round at `level`, it holds the eight
// matrix rows that differ in bits level to level + 2. Below log N 11 the matrix
// is cut into eight rows all the same, and the extra stages are skipped.
struct Tile {
  u32 k;
  u32 top;    // the level of the widest round
  u32 widest; // its stages
  u32 log_width, log_columns, column, group;

  INLINE Tile(u32 log_n, u32 log_width) : log_width(log_width) {
    top = log_n > 11 ? log_n - 11 : 0;
    widest = log_n >= 11 ? ALL_STAGES : ALL_STAGES << (11 - log_n) & ALL_STAGES;
    log_columns = log_n - top - 3;
    u32 log_tiles = log_columns - log_width;
    k = blockIdx.x >> log_tiles;
    column = (blockIdx.x - (k << log_tiles)) << log_width | low(threadIdx.x, log_width);
    group = threadIdx.x >> log_width;
  }

  static INLINE u32 low(u32 x, u32 bits) { return x & ((1u << bits) - 1); }
  INLINE u32 first_row(u32 level) const { return group >> level << (level + 3) | low(group, level); }
  INLINE u32 entry(u32 level, int e) const { return (first_row(level) << log_columns | column) + (e << (level + log_columns)); }
  INLINE Roots roots(u32 level) const { return {((1u << top) + group) >> level}; }
  INLINE u64 &slot(u32 level, int e) const {
    return shared[(first_row(level) << log_width | low(threadIdx.x, log_width)) + (e << (level + log_width))];
  }

  // One barrier is enough: a thread writes only the slots that it last read.
  template <class F> INLINE void redeal(typename F::Value (&v)[8], u32 from, u32 to) const {
    EACH(e) slot(from, e) = F::raw(v[e]);
    __syncthreads();
    EACH(e) v[e] = F::from_raw(slot(to, e));
  }
};

// Takes values at level t.top, and leaves them at level 0.
template <class F> INLINE void forward_columns(const F &f, typename F::Value (&v)[8], const Prime &p, const Tile &t) {
  u32 level = t.top, stages = t.widest;
#pragma unroll 1
  for (;;) {
    forward_round(f, v, p, t.roots(level), stages);
    if (level == 0) return;
    u32 next = level > 3 ? level - 3 : 0;
    t.redeal<F>(v, level, next);
    stages = (1u << (level - next)) - 1;
    level = next;
  }
}

// Takes values at level 0, and leaves them at level t.top, N times too large.
template <class F> INLINE void inverse_columns(const F &f, typename F::Value (&v)[8], const Prime &p, const Tile &t) {
  u32 level = 0, stages = t.widest;
#pragma unroll 1
  for (;;) {
    inverse_round(f, v, p, t.roots(level), stages);
    if (level == t.top) return;
    u32 next = level + 3 < t.top ? level + 3 : t.top;
    t.redeal<F>(v, level, next);
    stages = ALL_STAGES << (level + 3 - next) & ALL_STAGES;
    level = next;
  }
}

// Sets y to a row's coefficients times a factor, canonical and at level t.top.
// If `halfway`, the row is what the inverse row pass left; else it holds coefficients.
INLINE void finish_inverse(u64 (&y)[8], const u64 *row, bool halfway, Factor factor, const Prime &p, const Tile &t) {
  EACH(e) y[e] = row[t.entry(halfway ? 0 : t.top, e)];
  with_arithmetic(p, [&](auto f) {
    typename decltype(f)::Value v[8];
    if (halfway) {
      EACH(e) v[e] = f.from_raw(y[e]);
      inverse_columns(f, v, p, t);
    } else {
      EACH(e) v[e] = f.from(y[e]);
    }
    EACH(e) y[e] = f.canonical(f.scale(v[e], factor));
  });
}

// Starts the forward transform of coefficients x, which are below 4q and at level t.top.
INLINE void start_forward(u64 *row, u64 (&x)[8], const Prime &p, const Tile &t) {
  with_arithmetic(p, [&](auto f) {
    typename decltype(f)::Value v[8];
    EACH(e) v[e] = f.from(x[e]);
    forward_columns(f, v, p, t);
    EACH(e) x[e] = f.raw(v[e]);
  });
  EACH(e) row[t.entry(0, e)] = x[e];
}
