// The middle of a key switch: each digit's forward row pass and its products
// with the key. The extended digits are never stored in evaluation form.
//
// A block owns one chunk, and takes the digits a group at a time. First each warp
// transforms a digit, or draws one of the key's uniform half, into shared memory.
// Then each thread sums the products for one entry in 128 bits, so it reduces once
// per group. The result is x / P + add over a ciphertext prime, and x over a special
// one. Over the primes that the division removes, its inverse transform is started.
#pragma once
#include "operand.cuh"

struct KeySwitchArgs {
  Batch batch;
  View dst;      // two polynomials per input
  View extended; // a polynomial per input and digit, halfway; rows of the digit's own primes are unset
  View src, add[2];
  Operand key[2];
  const u64 *digits;
  const Factor *divide; // 1 / P, by prime
  u64 special, gone;
  u32 digit_count;
  u32 group;        // digits at a time, at most 8
  u32 key_slabs[2]; // for a uniform half, the slab of the group's first digit
  u32 prefetch;     // whether the key is in device memory
  u32 scatter;      // for a giant step: x + add is not divided, but permuted as in eval.cuh and added to dst
};

// Leaves a digit's entries, below 3q, in the warp's slab.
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

INLINE u64 &my_entry(u32 slab) { return shared[slab * SLAB_WORDS + padded<1 + 32>(threadIdx.x)]; }

// Adds the products of the group's digits with one half of the key.
INLINE u64 add_key_products(u64 sum, const KeySwitchArgs &a, u32 half, u32 first, u32 count, Chunk c, u32 i, const Prime &p) {
  const Operand &key = a.key[half];
  u64 k[8] = {};
  if (key.kind == UNIFORM) {
    EACH(e) if (e < count) k[e] = my_entry(a.key_slabs[half] + e);
  } else {
    const u64 *entry = key.stored.polys.row(first, i, a.batch.log_n) + c.index * 256 + threadIdx.x;
    u32 step = key.stored.polys.stride << a.batch.log_n;
    EACH(e) if (e < count) k[e] = entry[(u64)e * step];
  }
  u64 high = 0;
  EACH(e) {
    if (e >= count) break;
    accumulate(high, sum, my_entry(e), k[e]);
  }
  return reduce(high, sum, p);
}

KERNEL(key_switch, KeySwitchArgs, 256, 3) {
  u32 log_n = a.batch.log_n, i = a.batch.falling();
  Chunk c = Chunk::of(a.batch, blockIdx.x);
  const Prime &p = a.batch.prime(i);
  u64 sum[2] = {};
#pragma unroll 1
  for (u32 first = 0; first < a.digit_count; first += a.group) {
    u32 count = a.digit_count - first < a.group ? a.digit_count - first : a.group;
    u32 mirrored = 7 - warp(); // the last warps have no digit to transform
    bool own = warp() < count && __ldg(a.digits + first + warp()) >> i & 1;
#pragma unroll 1
    for (u32 half = 0; half < 2 && mirrored < count; half++) {
      const Operand &key = a.key[half];
      if (key.kind == UNIFORM)
        draw_uniform(a.key_slabs[half] + mirrored, key.stream, first + mirrored, i, c.index * 32 + lane(), p.q, p.word.value);
      else if (a.prefetch)
        prefetch_l2(key.stored.polys.row(first + mirrored, i, log_n) + c.index * 256 + lane() * 8);
    }
    if (first == 0) await_earlier_kernels();
    if (warp() < count) transform_digit(a, c, first + warp(), own, i, p);
    __syncthreads();
#pragma unroll 1
    for (u32 half = 0; half < 2; half++) { // the sums swap places, since registers cannot be indexed
      u64 updated = add_key_products(sum[0], a, half, first, count, c, i, p);
      sum[0] = sum[1], sum[1] = updated;
    }
    __syncthreads();
  }

  Wide f(p);
  u32 j = c.index * 256 + threadIdx.x;
  if (a.scatter) {
    u32 to = galois_source(a.scatter, j, log_n);
    u64 &first = a.dst.row(0, i, log_n)[to], &second = a.dst.row(1, i, log_n)[to];
    u64 add[2] = {first + a.add[0].row(0, i, log_n)[j], second};
    first = f.canonical(f.add(sum[0], add[0])), second = f.canonical(f.add(sum[1], add[1]));
    return;
  }
  if (!(a.special >> i & 1)) {
    Factor divide = load(a.divide + i);
    u64 add[2];
#pragma unroll
    for (int half = 0; half < 2; half++) add[half] = a.add[half].base ? a.add[half].row(c.k, i, log_n)[j] : 0;
#pragma unroll
    for (int half = 0; half < 2; half++) sum[half] = f.scale(sum[half], divide, add[half]);
  }
  if (!(a.gone >> i & 1)) {
#pragma unroll
    for (int half = 0; half < 2; half++) a.dst.row(2 * c.k + half, i, log_n)[j] = f.canonical(sum[half]);
    return;
  }
  my_entry(0) = f.canonical(sum[0]), my_entry(1) = f.canonical(sum[1]);
  __syncthreads();
  if (warp() > 1) return;
  u64 x[8], *dst = a.dst.row(2 * c.k + warp(), i, log_n) + c.entry(0);
  EACH(e) x[e] = slot<32, 1 + 32>(warp(), e);
  inverse_rows(x, p, c.index, log_n);
  EACH(e) dst[32 * e] = x[e];
}
