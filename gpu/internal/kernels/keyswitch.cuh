// The middle of a key switch: each digit's forward row pass and its products
// with the key. The extended digits are never stored in evaluation form.
//
// A block owns one chunk, and takes the digits a group at a time. First each warp
// transforms a digit, and draws one of the key's uniform half, into shared memory.
// Then a thread sums the products for an entry in 128 bits, so it reduces once
// per group. The result is x / P + add over a ciphertext prime, and x over a special
// one. Over the primes that the division removes, its inverse transform is started.
#pragma once
#include "montgomery.cuh"
#include "operand.cuh"

struct KeySwitchArgs {
  Batch batch;
  View dst;      // two polynomials per input
  View extended; // a polynomial per input and digit, halfway; rows of the digit's own primes are unset
  View src, add[2];
  Operand key[2];
  const u64 *digits;
  const Factor *divide, *negated; // 2^64 / P and -1 / P, by prime; for a giant step, P counts as 1
  u64 special, gone;
  u64 crowded; // the least prime whose sums over all digits could pass 2^128
  u32 digit_count;
  u32 group;        // digits at a time, at most the block's warps
  u32 key_slabs[2]; // for a uniform half, the slab of the group's first digit
  u32 prefetch;     // whether the key is in device memory
  u32 scatter;      // for a giant step: x + add is permuted as in eval.cuh and added to dst

  INLINE bool adds(u32 half, u32 i) const { return add[half].base && (scatter || !(special >> i & 1)); }
};

// Leaves a digit's entries, below 2q, in the warp's slab.
INLINE void transform_digit(const KeySwitchArgs &a, Chunk c, u32 d, bool own, u32 i, const Prime &p) {
  u32 log_n = a.batch.log_n;
  const u64 *row = (own ? a.src.row(c.k, i, log_n) : a.extended.row(c.k * a.digit_count + d, i, log_n)) + c.entry(0);
  u64 x[8];
  EACH(e) x[e] = row[32 * e];
  if (own) {
    EACH(e) slot<32, 1 + 32>(warp(), e) = x[e];
    return;
  }
  forward_rows(x, p, c.index, log_n);
  __syncwarp();
  EACH(e) slot<1, 1 + 32>(warp(), e) = x[e];
}

// A block's work. With fewer warps than 8, a thread has several entries.
template <int warps> struct Switcher {
  static constexpr int entries = 8 / warps;
  const KeySwitchArgs &a;
  u32 log_n, i;
  Chunk c;
  const Prime &p;
  u64 sums[2][entries] = {}; // over 2^64, and below 4q

  INLINE explicit Switcher(const KeySwitchArgs &a)
      : a(a), log_n(a.batch.log_n), i(a.batch.falling()), c(Chunk::of(a.batch, blockIdx.x)), p(a.batch.prime(i)) {}

  static INLINE u32 mine(int n) { return threadIdx.x + n * 32 * warps; }

  // Fills the slabs with count digits from first on, and with their uniform keys.
  INLINE void prepare(u32 first, u32 count) const {
    u32 mirrored = warps - 1 - warp(); // the last warps may have no digit to transform
    bool own = warp() < count && __ldg(a.digits + first + warp()) >> i & 1;
    if (warp() < count && !own) prefetch_l2(a.extended.row(c.k * a.digit_count + first + warp(), i, log_n) + c.index * 256 + lane() * 8);
#pragma unroll 1
    for (u32 half = 0; half < 2 && mirrored < count; half++) {
      const Operand &key = a.key[half];
      if (key.uniform())
        draw_uniform(a.key_slabs[half] + mirrored, key, first + mirrored, i, c.index * 32 + lane(), p.q, p.word.value);
      else if (a.prefetch)
        prefetch_l2(key.stored.polys.row(first + mirrored, i, log_n) + c.index * 256 + lane() * 8);
    }
    if (first == 0) await_earlier_kernels();
    if (warp() < count) transform_digit(a, c, first + warp(), own, i, p);
  }

  // Stored keys are requested before the barrier.
  INLINE void add_products(u32 first, u32 count) {
    u64 k[2][entries][warps] = {};
    UNROLLED(half, 2) if (!a.key[half].uniform()) {
      const View &key = a.key[half].stored.polys;
      const u64 *entry = key.row(first, opaque(i), log_n) + c.index * 256 + opaque(threadIdx.x);
      u32 step = opaque(key.stride << log_n);
      UNROLLED(d, warps) if (d < count) UNROLLED(n, entries) k[half][n][d] = entry[(u64)d * step + n * 32 * warps];
    }
    Montgomery m(p.q);
    __syncthreads();
    UNROLLED(half, 2) if (a.key[half].uniform()) {
      UNROLLED(d, warps) if (d < count) UNROLLED(n, entries) k[half][n][d] = slab_entry(a.key_slabs[half] + d, mine(n));
    }
    u64 high[2][entries] = {}, low[2][entries] = {};
    UNROLLED(d, warps) {
      if (d >= count) break;
      UNROLLED(n, entries) UNROLLED(half, 2) accumulate(high[half][n], low[half][n], slab_entry(d, mine(n)), k[half][n][d]);
    }
    UNROLLED(half, 2) UNROLLED(n, entries) sums[half][n] = fold(sums[half][n] + m.reduce(high[half][n], low[half][n]), 4 * m.q);
  }

  INLINE void finish() {
    Wide f(p);
    Factor divide = load(a.divide + i);
    u64 addends[2][entries] = {}, *dst[2][entries];
    UNROLLED(half, 2) UNROLLED(n, entries) {
      u32 j = c.index * 256 + mine(n);
      dst[half][n] = a.dst.row(2 * c.k + half, i, log_n) + (a.scatter ? galois_source(a.scatter, j, log_n) : j);
      if (a.adds(half, i)) addends[half][n] = a.add[half].row(c.k, i, log_n)[j];
      if (a.scatter) addends[half][n] = fold(addends[half][n] + *dst[half][n], f.q);
    }
    UNROLLED(half, 2) UNROLLED(n, entries) sums[half][n] = f.canonical(f.scale(sums[half][n], divide, addends[half][n]));
    if (!(a.gone >> i & 1)) {
      UNROLLED(half, 2) UNROLLED(n, entries) *dst[half][n] = sums[half][n];
      return;
    }
    // A thread overwrites only entries that it alone has read.
    UNROLLED(half, 2) UNROLLED(n, entries) slab_entry(half, mine(n)) = sums[half][n];
    __syncthreads();
    if (warp() > 1) return;
    u64 x[8], *row = a.dst.row(2 * c.k + warp(), i, log_n) + c.entry(0);
    EACH(e) x[e] = slot<32, 1 + 32>(warp(), e);
    inverse_rows(x, p, c.index, log_n);
    EACH(e) row[32 * e] = x[e];
  }

  INLINE void run() {
#pragma unroll 1
    for (u32 first = 0; first < a.digit_count; first += a.group) {
      u32 count = a.digit_count - first < a.group ? a.digit_count - first : a.group;
      if (first > 0) __syncthreads();
      prepare(first, count);
      add_products(first, count);
      if (warps < 8) break;
    }
    finish();
  }
};

KERNEL(key_switch, KeySwitchArgs, 256, 3) { Switcher<8>(a).run(); }

// For one group of up to four digits, where most of eight warps would only wait.
KERNEL(key_switch_few, KeySwitchArgs, 128, 6) { Switcher<4>(a).run(); }

// For a large launch whose key has a stored first half. A warp takes a chunk through all digits, so none
// waits for another. The row pass leaves a lane eight neighbours, and those are a block of the cipher.
KERNEL(key_switch_large, KeySwitchArgs, 128, 3) {
  u32 log_n = a.batch.log_n, i = a.batch.falling();
  Chunk c = Chunk::mine(a.batch);
  Prime p = a.batch.prime(i);
  u32 own = own_digit(a.digits, a.digit_count, i);
  await_earlier_kernels();
  if (!c.exists(log_n)) return;
  u32 neighbours = c.index * 256 + 8 * lane();
  u64 high[2][8] = {}, low[2][8] = {};
#pragma unroll 1
  for (u32 d = 0; d < a.digit_count; d++) {
    const u64 *digit = a.extended.row(c.k * a.digit_count + d, i, log_n), *key = a.key[0].stored.polys.row(d, i, log_n) + neighbours;
    const u64 *second = a.key[1].uniform() ? key : a.key[1].stored.polys.row(d, i, log_n) + neighbours;
    if (a.prefetch) prefetch_neighbours(key);
    if (a.prefetch && second != key) prefetch_neighbours(second);
    if (d + 1 == a.digit_count) {
      UNROLLED(half, 2) if (a.adds(half, i)) prefetch_neighbours(a.add[half].row(c.k, i, log_n) + neighbours);
      UNROLLED(half, 2) if (a.scatter) prefetch_l2(a.dst.row(2 * c.k + half, i, log_n) + galois_source(a.scatter, neighbours, log_n));
    } else {
      prefetch_neighbours((d + 1 == own ? a.src.row(c.k, i, log_n) : digit + ((u64)a.extended.stride << log_n)) + neighbours);
    }
    u64 x[8], y[8], stored[8];
    if (d == own) {
      load_neighbours(y, a.src.row(c.k, i, log_n) + neighbours);
    } else {
      EACH(e) y[e] = (digit + c.entry(0))[32 * e];
      forward_rows(y, p, c.index, log_n);
    }
    load_neighbours(stored, key);
    if (a.key[1].uniform()) {
      __syncwarp();
      draw_block<true>(x, warp(), a.key[1], d, i, neighbours / 8, p.q, p.word.value);
    } else {
      load_neighbours(x, second);
    }
    EACH(e) accumulate(high[1][e], low[1][e], x[e], y[e]), accumulate(high[0][e], low[0][e], stored[e], y[e]);
    if (p.q >= a.crowded) {
      EACH(e) UNROLLED(half, 2) high[half][e] = fold(high[half][e], 2 * p.q);
    }
  }
  Montgomery m(p.q);
  __syncwarp();
  UNROLLED(half, 2) EACH(e) slot<1, 1 + 32>(warp() + 4 * half, e) = m.reduce(high[half][e], low[half][e]);
  __syncwarp();
#pragma unroll 1
  for (u32 half = 0; half < 2; half++) {
    Wide f(p);
    Factor divide = load((half && a.key[1].uniform() ? a.negated : a.divide) + i);
    u64 x[8] = {}, *dst = a.dst.row(2 * c.k + half, i, log_n);
    u32 first = opaque(c.entry(0));
    if (a.adds(half, i)) {
      EACH(e) x[e] = (a.add[half].row(c.k, i, log_n) + first)[32 * e];
    }
    if (a.scatter) {
      EACH(e) x[e] = fold(x[e] + dst[galois_source(a.scatter, first, log_n, 32 * e)], f.q);
    }
    EACH(e) x[e] = f.canonical(f.scale(slot<32, 1 + 32>(warp() + 4 * half, e), divide, x[e]));
    if (a.gone >> i & 1) inverse_rows(x, p, c.index, log_n);
    store_chunk(dst, x, c, a.scatter, log_n);
  }
}
