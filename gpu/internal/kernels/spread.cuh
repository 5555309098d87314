// A lift from many primes into very few, as in a BFV decryption. extend.cuh would
// have a handful of blocks, each going through the sources in turn. Here a thread
// takes one coefficient, so the whole card shares the work, at the price of a launch.
#pragma once
#include "lift.cuh"

struct SpreadArgs {
  Batch batch;
  View dst;      // gets canonical coefficients
  Source source; // scaled, and one digit of several primes
};

KERNEL(lift_spread, SpreadArgs, 256, 4) {
  const Source &s = a.source;
  u32 log_n = a.batch.log_n, k = blockIdx.x >> (log_n - 8), j = Tile::low(blockIdx.x, log_n - 8) * 256 + threadIdx.x;
  u32 poly = wrap(divide(k, s.repeat), s.polys.count), target = a.batch.rising();
  Prime p = a.batch.prime(target);
  const Factor *weight = s.weights + blockIdx.y * s.weight_stride;
  u64 minus_modulus = __ldg(&weight++->value), high = 0, low = 0;
  double overflow = 0.5;
  await_earlier_kernels();
#pragma unroll 1
  for (u64 rest = s.primes; rest; weight += 8) {
    u64 y[8] = {}, w[8] = {};
    double inverse[8] = {};
    EACH(e) if (rest) {
      u32 i = lowest(rest);
      rest &= rest - 1;
      y[e] = s.polys.row(poly, i, log_n)[j], w[e] = __ldg(&weight[e].value), inverse[e] = __ldg(&a.batch.prime(i).inverse);
    }
    EACH(e) accumulate(high, low, y[e], w[e]), overflow = fma((double)y[e], inverse[e], overflow);
  }
  accumulate(high, low, (u32)overflow, minus_modulus);
  a.dst.row(k, target, log_n)[j] = Wide(p).canonical(reduce(high, low, p));
}
