// The row pass: the eight stages that stay within a chunk of 256 entries.
//
// A warp owns a chunk, so the pass needs no block barrier. Outside this file,
// value e of a lane is entry 32e + lane, which coalesces.
#pragma once
#include "butterflies.cuh"
#include "view.cuh"

const u32 SLAB_WORDS = 288; // a chunk and its padding in shared memory; a warp works in its own

// A warp's place in a launch. Neighbouring warps take the same chunk of
// successive polynomials, so they share roots and repeated operands in L1.
struct Chunk {
  u32 k, index;

  INLINE static Chunk of(const Batch &b, u32 item) {
    u32 index = divide(item, b.count);
    return {item - index * b.count, index};
  }
  INLINE static Chunk mine(const Batch &b) { return of(b, blockIdx.x * (blockDim.x / 32) + same_in_warp(warp())); }
  INLINE bool exists(u32 log_n) const { return index >> (log_n - 8) == 0; }
  INLINE u32 entry(int e) const { return index * 256 + lane() + 32 * e; }
};

// Writes a chunk to a row. If scatter is set, it is the inverse of a Galois element to apply.
INLINE void store_chunk(u64 *row, const u64 (&x)[8], Chunk c, u32 scatter, u32 log_n) {
  u32 first = opaque(c.entry(0));
  if (scatter) {
    EACH(e) row[galois_source(scatter, first, log_n, 32 * e)] = x[e];
  } else {
    row += first;
    EACH(e) row[32 * e] = x[e];
  }
}

// The three ways to deal a chunk to the lanes, named by the distance between a
// lane's entries. Each pair has the padding that frees both of bank conflicts.
template <int spacing> INLINE u32 first_entry() { return lane() / spacing * spacing * 8 + lane() % spacing; }
template <int pair> INLINE u32 padded(u32 j) { return j + (pair == 32 + 4 ? j / 32 * 4 : pair == 4 + 1 ? j / 8 : j / 16); }
template <int spacing, int pair> INLINE u64 &slot(u32 slab, int e) {
  return shared[slab * SLAB_WORDS + padded<pair>(first_entry<spacing>()) + padded<pair>(e * spacing)];
}

template <int from, int to, class F> INLINE void redeal(typename F::Value (&v)[8]) {
  __syncwarp();
  EACH(e) slot<from, from + to>(warp(), e) = F::raw(v[e]);
  __syncwarp();
  EACH(e) v[e] = F::from_raw(slot<to, from + to>(warp(), e));
}

// A chunk's 255 roots lie together, in heap order. In the last two stages every
// lane has roots of its own, and those lie lane by lane, so that their loads coalesce.
template <class F> struct RowRoots {
  const typename F::Root *table;

  INLINE RowRoots(const Prime &p, bool inverse, u32 chunk, u32 log_n)
      : table((const typename F::Root *)p.row_roots + ((inverse << log_n) + chunk * 256)) {}

  // Each round would wait for its roots in turn, so all are requested at once.
  INLINE void prefetch() const { UNROLLED(n, sizeof *table / 4) prefetch_l1((const u64 *)table + 4 * lane() + 128 * n); }
  INLINE Roots<F> round(u32 node) const {
    const typename F::Root *stages[3] = {table + node, table + 2 * node, table + 4 * node};
    return Roots<F>([&](int n) { return load(stages[(n > 1) + (n > 3)] + heap_index(0, n)); });
  }
  INLINE Roots<F> last_round() const {
    return Roots<F>([&](int n) { return load(table + lane() + 32 * n); });
  }
};

// Takes what the forward column pass left to settled entries, dealt with spacing 1.
template <class F> INLINE void forward_rows(const F &f, typename F::Value (&v)[8], const RowRoots<F> &roots) {
  forward_round<4>(f, v, roots.round(1));
  Roots<F> next = roots.round(8 + lane() / 4);
  redeal<32, 4, F>(v);
  forward_round<4>(f, v, next);
  next = roots.last_round();
  redeal<4, 1, F>(v);
  forward_round<2>(f, v, next);
  EACH(e) v[e] = f.settle(v[e]);
}

// The same on words. The entries end below 2q.
INLINE void forward_rows(u64 (&x)[8], const Prime &p, u32 chunk, u32 log_n) {
  with_arithmetic(p, [&](auto f) {
    RowRoots<decltype(f)> roots(p, false, chunk, log_n);
    roots.prefetch();
    typename decltype(f)::Value v[8];
    EACH(e) v[e] = f.from_raw(x[e]);
    forward_rows(f, v, roots);
    EACH(e) x[e] = f.word(v[e]);
  });
}

// Takes canonical entries to what the inverse column pass starts from.
INLINE void inverse_rows(u64 (&x)[8], const Prime &p, u32 chunk, u32 log_n) {
  with_arithmetic(p, [&](auto f) {
    typedef decltype(f) F;
    RowRoots<F> roots(p, true, chunk, log_n); // The first round reads most of them, so a prefetch gains nothing.
    Roots<F> next = roots.last_round();
    typename F::Value v[8];
    EACH(e) v[e] = f.from(x[e]);
    redeal<32, 1, F>(v);
    inverse_round<2>(f, v, next);
    next = roots.round(8 + lane() / 4);
    redeal<1, 4, F>(v);
    inverse_round<4>(f, v, next);
    next = roots.round(1);
    redeal<4, 32, F>(v);
    inverse_round<4>(f, v, next);
    EACH(e) x[e] = f.raw(v[e]);
  });
}
