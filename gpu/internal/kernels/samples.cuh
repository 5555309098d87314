// The operations of TFHE around a blind rotation. backend.Torus defines them.
#pragma once
#include "cluster.cuh"
#include "gadget.cuh"
#include "view.cuh"

// LWE samples. Their stride is a multiple of four words, and the gaps hold anything.
struct Samples {
  u32 *base;
  u32 dimension, stride;

  INLINE u32 *at(u32 k) const { return global(base) + (u64)k * stride; }
};

struct Combination {
  u32 to, constant, first, end; // the last two are places among the terms
};

struct Weighted {
  u32 from, weight;
};

struct CombineArgs {
  Samples dst, src;
  const Combination *sums;
  const Weighted *terms;
};

// A thread makes one word.
KERNEL(combine_samples, CombineArgs, 256, 4) {
  await_earlier_kernels();
  u32 j = blockIdx.y * blockDim.x + threadIdx.x;
  if (j > a.dst.dimension) return;
  Combination c = global(a.sums)[blockIdx.x];
  u32 sum = j == a.dst.dimension ? c.constant : 0;
  for (u32 i = c.first; i < c.end; i++) {
    Weighted term = global(a.terms)[i];
    sum += term.weight * a.src.at(term.from)[j];
  }
  a.dst.at(c.to)[j] = sum;
}

struct SwitchArgs {
  Samples dst, src, key; // dst starts as zeros
  Gadget gadget;
  u32 count;
  u32 slice, tiles; // the words of a mask that a block takes; the blocks across a key's row
};

constexpr int switch_group = 16;

// A matrix product. A thread keeps four words of each sample of a group, so it uses
// a word of the key sixteen times. Grid row y takes a slice of the key, which spreads
// even one sample over the card; sums modulo 2^32 do not depend on their order.
KERNEL(switch_samples, SwitchArgs, 256, 2) {
  await_earlier_kernels();
  u32 first = blockIdx.x / a.tiles * switch_group, column = 4 * (blockIdx.x % a.tiles * blockDim.x + threadIdx.x);
  u32 from = blockIdx.y * a.slice, words = umin(a.src.dimension - from, a.slice);
  u32 *digits = (u32 *)shared, levels = a.gadget.levels;
#pragma unroll 1
  for (u32 i = threadIdx.x; i < words * switch_group; i += blockDim.x) {
    u32 k = i % switch_group, word = i / switch_group, x = first + k < a.count ? a.src.at(first + k)[from + word] : 0;
    Centred<u32> centred = {(int)x < 0 ? -x : x, (int)x < 0};
#pragma unroll 1
    for (u32 level = 0; level < levels; level++) digits[(word * levels + level) * switch_group + k] = a.gadget.digit<int>(centred, level);
  }
  __syncthreads();
  if (column > a.dst.dimension) return;

  u32 sums[switch_group][4] = {};
#pragma unroll 4
  for (u32 r = 0; r < words * levels; r++) {
    Vector<u32> key = *(const Vector<u32> *)(a.key.at(from * levels + r) + column);
    UNROLLED(i, switch_group / 4) {
      Vector<u32> digit = ((const Vector<u32> *)digits)[r * (switch_group / 4) + i];
      UNROLLED(k, 4) UNROLLED(e, 4) sums[4 * i + k][e] += digit.at[k] * key.at[e];
    }
  }
  UNROLLED(k, switch_group) if (first + k < a.count) {
    u32 *dst = a.dst.at(first + k);
    UNROLLED(e, 4) atomicAdd(dst + column + e, sums[k][e]);
    if (from == 0 && column == 0) atomicAdd(dst + a.dst.dimension, a.src.at(first + k)[a.src.dimension]);
  }
}

struct Pick {
  u32 to, from, at, constant;
};

struct ExtractArgs {
  Samples dst;
  View src;
  const Pick *picks;
  u64 factor; // with shift, a backend.Rounding
  u32 shift, prime;
  u64 log_n;
};

// A thread makes one word.
KERNEL(extract_samples, ExtractArgs, 256, 4) {
  await_earlier_kernels();
  u32 j = blockIdx.y * blockDim.x + threadIdx.x, log_n = a.log_n, last = (1 << log_n) - 1;
  if (j > a.dst.dimension) return;
  Pick pick = global(a.picks)[blockIdx.x];
  bool body = j == a.dst.dimension;
  u32 poly = pick.from * ((a.dst.dimension >> log_n) + 1) + (body ? 0 : (j >> log_n) + 1), i = j & last;
  u64 x = a.src.row(poly, a.prime, log_n)[(pick.at - i) & last];
  u32 word = (__umul64hi(x << a.shift, a.factor) + (1 << 30)) >> 31;
  a.dst.at(pick.to)[j] = body ? word + pick.constant : i <= pick.at ? word : -word;
}

struct DecomposeArgs {
  View dst, src;
  u64 q;
  Gadget gadget;
  u32 prime;
  u64 log_n;
};

// A thread makes one coefficient of one digit.
KERNEL(decompose, DecomposeArgs, 256, 4) {
  await_earlier_kernels();
  u32 k = blockIdx.x, j = blockIdx.y * blockDim.x + threadIdx.x;
  u64 x = a.src.row(k / a.gadget.levels, a.prime, a.log_n)[j];
  i64 digit = a.gadget.digit<i64>(centre(x, a.q), k % a.gadget.levels);
  a.dst.row(k, a.prime, a.log_n)[j] = digit < 0 ? digit + a.q : digit;
}
