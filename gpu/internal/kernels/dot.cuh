// Inner products of rows. A block sums one part of a row, and the host adds the
// few parts, which spares a second launch.
#pragma once
#include "operand.cuh"

struct DotArgs {
  Batch batch;
  View x;
  Operand y;
  u64 *out; // by polynomial, part and prime
  u64 parts;
};

KERNEL(dot, DotArgs, 128, 4) {
  await_earlier_kernels();
  u32 log_n = a.batch.log_n, i = a.batch.rising(), parts = a.parts;
  Prime p = a.batch.prime(i);
  Wide f(p);
  u64 sum = 0;
#pragma unroll 1
  for (Chunk c = {blockIdx.x / parts, blockIdx.x % parts * 4 + warp()}; c.exists(log_n); c.index += 4 * parts) {
    const u64 *x = a.x.row(c.k, i, log_n) + c.entry(0);
    u64 y[8];
    fetch(y, a.y, c, i, p, log_n);
    EACH(e) sum = f.add(sum, f.multiply(x[32 * e], y[e]));
  }
#pragma unroll 1
  for (u32 half = 64; half > 0; half /= 2) {
    __syncthreads();
    shared[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x < half) sum = f.add(sum, shared[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) global(a.out)[blockIdx.x * gridDim.y + blockIdx.y] = f.canonical(sum);
}
