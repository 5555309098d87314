// The middle of a key switch: each digit's forward row pass and its products
// with the key. The extended digits are never stored in evaluation form.
//
// A block owns one chunk. Its warps, at least two, share out the digits, and
// then the first two each finish one half of the result: over a ciphertext prime
// as x / P + add, and over a special prime by starting the inverse transform.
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
  u64 special;
  u32 digit_count;
  u32 prefetch; // whether the key is in device memory
};

// Where a warp leaves its sum for the warp that finishes that half.
INLINE u64 &partial(u32 from_warp, u32 half, int e) {
  return shared[blockDim.x / 32 * WARP_WORDS + (2 * from_warp + half) * 256 + 32 * e + lane()];
}

template <class F> INLINE void switch_chunk(const F &f, const KeySwitchArgs &a, Chunk c, u32 i, const Prime &p) {
  u32 log_n = a.batch.log_n, warps = blockDim.x / 32;
  typename F::Value sum[2][8] = {}, v[8];
  u64 x[8];
#pragma unroll 1
  for (u32 d = warp(); d < a.digit_count; d += warps) {
    bool own = __ldg(a.digits + d) >> i & 1;
    const u64 *row = (own ? a.src.row(c.k, i, log_n) : a.extended.row(c.k * a.digit_count + d, i, log_n)) + c.entry(0);
    EACH(e) x[e] = row[32 * e];
#pragma unroll
    for (int half = 0; half < 2; half++) {
      if (a.prefetch && a.key[half].kind == STORED) prefetch(a.key[half].polys.row(d, i, log_n) + c.index * 256 + lane() * 8);
    }
    if (own) {
      EACH(e) v[e] = f.from(x[e]);
    } else {
      EACH(e) v[e] = f.from_raw(x[e]);
      forward_rows(f, v, p, c.index, log_n);
      EACH(e) v[e] = f.multiplicand(v[e]);
    }
#pragma unroll
    for (int half = 0; half < 2; half++) {
      fetch_plain(x, a.key[half], d, c.index, i, p, log_n);
      EACH(e) sum[half][e] = f.add(sum[half][e], f.multiply(v[e], f.from(x[e])));
    }
  }
  EACH(e) partial(warp(), 0, e) = f.raw(sum[0][e]), partial(warp(), 1, e) = f.raw(sum[1][e]);
  __syncthreads();

  u32 half = warp();
  if (half > 1) return;
  EACH(e) v[e] = f.from_raw(partial(0, half, e));
#pragma unroll 1
  for (u32 w = 1; w < warps; w++) {
    EACH(e) v[e] = f.add(v[e], f.from_raw(partial(w, half, e)));
  }
  if (a.special >> i & 1) {
    inverse_rows(f, v, p, c.index, log_n);
    EACH(e) x[e] = f.raw(v[e]);
  } else {
    Factor divide = load(a.divide + i);
    const u64 *add = a.add[half].base ? a.add[half].row(c.k, i, log_n) + c.entry(0) : nullptr;
    EACH(e) x[e] = add ? add[32 * e] : 0;
    EACH(e) x[e] = f.canonical(f.add(f.scale(v[e], divide), f.from(x[e])));
  }
  u64 *dst = a.dst.row(2 * c.k + half, i, log_n) + c.entry(0);
  EACH(e) dst[32 * e] = x[e];
}

KERNEL(key_switch, KeySwitchArgs, 128, 4) {
  await_earlier_kernels();
  u32 i = a.batch.falling();
  Prime p = a.batch.prime(i);
  with_arithmetic(p, [&](auto f) { switch_chunk(f, a, Chunk::of(a.batch, blockIdx.x), i, p); });
}
