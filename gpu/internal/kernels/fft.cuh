// Up to eight stages of the CKKS slot transform, in place, in shared memory. A row
// holds N/2 real parts and then N/2 imaginary parts. It is tiny beside the NTTs
// around it, so this is a plain radix-2 loop. No operation may be fused: each must
// round as the CPU's does.
#pragma once
#include "platform.cuh"

struct FFTArgs {
  double *rows;        // one per row of the grid
  const double *roots; // (real, imaginary) pairs
  u32 log_slots;
  u32 low, stages; // the stages at distances 2^low up to 2^(low+stages-1)
  u32 inverse;
};

struct Complex {
  double re, im;

  INLINE Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  INLINE Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  INLINE Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
};

// A block has 2^stages points, and a thread for every two.
KERNEL(fft, FFTArgs, 128, 4) {
  Complex *points = (Complex *)shared;
  u32 outer = blockIdx.x >> a.low, inner = blockIdx.x - (outer << a.low);
  double *re = global(a.rows) + ((u64)blockIdx.y << (a.log_slots + 1)) + (outer << (a.low + a.stages)) + inner;
  double *im = re + (1u << a.log_slots);
  u32 mine = threadIdx.x, other = threadIdx.x + blockDim.x;

  // All roots are loaded first, or each stage would wait for its own.
  Complex roots[8];
  EACH(step) if (step < a.stages) {
    u32 level = a.inverse ? step : a.stages - 1 - step;
    u32 node = ((1u << (a.log_slots - a.low)) + (outer << a.stages) + 2 * threadIdx.x) >> (level + 1);
    roots[step] = {__ldg(a.roots + 2 * node), __ldg(a.roots + 2 * node + 1)};
  }
  await_earlier_kernels();
  points[mine] = {re[mine << a.low], im[mine << a.low]};
  points[other] = {re[other << a.low], im[other << a.low]};
  EACH(step) if (step < a.stages) {
    u32 level = a.inverse ? step : a.stages - 1 - step;
    u32 first = threadIdx.x + (threadIdx.x >> level << level), second = first + (1u << level);
    __syncthreads();
    Complex x = points[first], y = points[second], w = roots[step];
    if (a.inverse) {
      points[first] = x + y;
      points[second] = (x - y) * Complex{w.re, -w.im};
    } else {
      points[first] = x + y * w;
      points[second] = x - y * w;
    }
  }
  __syncthreads();
  re[mine << a.low] = points[mine].re, im[mine << a.low] = points[mine].im;
  re[other << a.low] = points[other].re, im[other << a.low] = points[other].im;
}
