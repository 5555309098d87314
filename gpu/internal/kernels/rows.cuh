// The row pass: the eight stages that stay within a chunk of 256 entries.
//
// A warp owns a chunk, so the pass needs no block barrier. Outside this file,
// value e of a lane is entry 32e + lane, which coalesces.
#pragma once
#include "butterflies.cuh"
#include "view.cuh"

const u32 WARP_WORDS = 288; // a warp's share of shared memory: a chunk and its padding

// A warp's place in a launch. Neighbouring warps take the same chunk of
// successive polynomials, so they share roots and repeated operands in L1.
struct Chunk {
  u32 k, index;

  INLINE static Chunk of(const Batch &b, u32 item) {
    u32 index = divide(item, b.count);
    return {item - index * b.count, index};
  }
  INLINE static Chunk mine(const Batch &b) { return of(b, blockIdx.x * (blockDim.x / 32) + warp()); }
  INLINE bool exists(u32 log_n) const { return index >> (log_n - 8) == 0; }
  INLINE u32 entry(int e) const { return index * 256 + lane() + 32 * e; }
};

// The three ways to deal a chunk to the lanes, named by the distance between a
// lane's entries. Each pair has the padding that frees both of bank conflicts.
template <int spacing> INLINE u32 first_entry() { return lane() / spacing * spacing * 8 + lane() % spacing; }
template <int pair> INLINE u32 padded(u32 j) { return j + (pair == 32 + 4 ? j / 32 * 4 : pair == 4 + 1 ? j / 8 : j / 16); }
template <int spacing, int pair> INLINE u64 &slot(int e) {
  return shared[warp() * WARP_WORDS + padded<pair>(first_entry<spacing>()) + padded<pair>(e * spacing)];
}

template <int from, int to, class F> INLINE void redeal(typename F::Value (&v)[8]) {
  __syncwarp();
  EACH(e) slot<from, from + to>(e) = F::raw(v[e]);
  __syncwarp();
  EACH(e) v[e] = F::from_raw(slot<to, from + to>(e));
}

// In the last two stages every lane has roots of its own. The table stores them
// lane by lane within a chunk, so that those loads coalesce too.
template <int spacing> INLINE Roots row_roots(u32 chunk, u32 log_n) {
  u32 node = (((1u << (log_n - 8)) + chunk) * 32 + lane()) / spacing;
  return spacing == 1 ? Roots{node, 32, lane()} : Roots{node};
}

template <class F> INLINE void forward_rows(const F &f, typename F::Value (&v)[8], const Prime &p, u32 chunk, u32 log_n) {
  forward_round(f, v, p, row_roots<32>(chunk, log_n), ALL_STAGES);
  redeal<32, 4, F>(v);
  forward_round(f, v, p, row_roots<4>(chunk, log_n), ALL_STAGES);
  redeal<4, 1, F>(v);
  forward_round(f, v, p, row_roots<1>(chunk, log_n), 2 | 1);
  redeal<1, 32, F>(v);
}

template <class F> INLINE void inverse_rows(const F &f, typename F::Value (&v)[8], const Prime &p, u32 chunk, u32 log_n) {
  redeal<32, 1, F>(v);
  inverse_round(f, v, p, row_roots<1>(chunk, log_n), 2 | 1);
  redeal<1, 4, F>(v);
  inverse_round(f, v, p, row_roots<4>(chunk, log_n), ALL_STAGES);
  redeal<4, 32, F>(v);
  inverse_round(f, v, p, row_roots<32>(chunk, log_n), ALL_STAGES);
}
