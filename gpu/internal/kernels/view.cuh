// How kernels find their rows.
#pragma once
#include "modular.cuh"

struct PrimeTables {
  Prime prime;
  Factor column_roots[2][256]; // forward and inverse; for Narrow, value holds a double
  u64 small_products[256];     // see start_small in columns.cuh
};

// What a launch covers: count polynomials, and one prime per row of the grid.
struct Batch {
  const PrimeTables *primes;
  u32 log_n, count;
  u8 limbs[64];

  // Column passes walk the primes up and row passes down, so that each starts
  // on what the pass before it left in the L2 cache.
  INLINE u32 rising() const { return limbs[blockIdx.y]; }
  INLINE u32 falling() const { return limbs[gridDim.y - 1 - blockIdx.y]; }
  INLINE const Prime &prime(u32 i) const { return global(primes)[i].prime; }
};

// Evenly spaced polynomials, each a row per prime of `stored`.
struct View {
  u64 *base;
  u64 stored;
  u32 stride, count;

  INLINE u64 *row(u32 k, u32 prime, u32 log_n) const {
    return global(base) + ((u64)(k * stride + __popcll(stored & ((1ull << prime) - 1))) << log_n);
  }
};

// What kernels report about bad input, in a word of host memory.
enum Fault : u32 { OUT_OF_RANGE = 1, NOT_FINITE };

// Division takes twenty instructions, and these cases are the usual ones.
INLINE u32 divide(u32 k, u32 by) { return by == 1 ? k : k / by; }
INLINE u32 wrap(u32 k, u32 count) { return k < count ? k : count == 1 ? 0 : k % count; }

// The entry of f that is entry j of f(X^g). Aligned runs of 2^n entries map to
// aligned runs, so permuted accesses coalesce as well as straight ones.
// The entry is j + more, for a constant that shares no bit with j.
INLINE u32 galois_source(u32 g, u32 j, u32 log_n, u32 more = 0) {
  return __brev(__brev(j) * g + (g >> 1 << (32 - log_n)) + __brev(more) * g);
}

// A thread's place in an entry-by-entry kernel: two neighbours, one 16-byte access.
struct Pair {
  u32 k, entry, prime, log_n;

  INLINE explicit Pair(const Batch &b) : prime(b.rising()), log_n(b.log_n) {
    u32 first = blockIdx.x * blockDim.x; // a block stays within a row
    k = first >> (log_n - 1);
    entry = 2 * (first - (k << (log_n - 1)) + threadIdx.x);
  }
  INLINE ulonglong2 &in(const View &v, u32 poly) const { return *(ulonglong2 *)(v.row(poly, prime, log_n) + entry); }
};
