// Takes the residues of a coefficient to a real, through its balanced mixed-radix
// digits (Garner's method). A thread owns a coefficient, and keeps the digits in
// shared memory because their number is not known at compile time.
#pragma once
#include "view.cuh"

struct DecodeArgs {
  Batch batch;
  View src; // coefficients
  double *dst;
  const Factor *weights; // for each limb: that of its residue, then one per lower digit
  double scale, limit;
  u64 limb_count;
};

KERNEL(decode, DecodeArgs, 64, 8) {
  await_earlier_kernels();
  u32 log_n = a.batch.log_n, j = blockIdx.x * blockDim.x + threadIdx.x, limbs = a.limb_count;
  auto digit = [&](u32 l) -> u64 & { return shared[l * blockDim.x + threadIdx.x]; };
#pragma unroll 4
  for (u32 l = 0; l < limbs; l++) digit(l) = a.src.row(blockIdx.y, a.batch.limbs[l], log_n)[j];

  // The plain digits of x + (Q-1)/2 are the balanced digits of x, each plus (q-1)/2.
  const Factor *weight = a.weights;
#pragma unroll 1
  for (u32 l = 0; l < limbs; l++) {
    Wide f(a.batch.prime(a.batch.limbs[l]));
    u64 sum = f.scale(digit(l) + f.q / 2, load(weight++));
#pragma unroll 4
    for (u32 lower = 0; lower < l; lower++) sum = f.add(sum, f.scale(digit(lower), load(weight++)));
    digit(l) = f.canonical(sum);
  }
  double x = 0;
#pragma unroll 2
  for (u32 l = limbs; l-- > 0;) {
    u64 q = a.batch.prime(a.batch.limbs[l]).q;
    x = fma(x, (double)q, (double)(i64)(digit(l) - q / 2));
  }
  global(a.dst)[((u64)blockIdx.y << log_n) + j] = fmin(fmax(x, -a.limit), a.limit) / a.scale;
}
