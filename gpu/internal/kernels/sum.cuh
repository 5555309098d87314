// A signed sum of stored polynomials, such as all parties' shares, in one pass.
// Memory bounds it, so loads are wide and four are in flight at a time.
#pragma once
#include "view.cuh"

const u32 MAX_SUMMANDS = 32;

struct SumArgs {
  Batch batch;
  View dst;
  u32 count;
  u32 negate; // a bit per summand
  View summands[MAX_SUMMANDS];
};

KERNEL(sum, SumArgs, 256, 8) {
  Pair at(a.batch);
  u64 q = a.batch.prime(at.prime).q;
  await_earlier_kernels();
  ulonglong2 total = {0, 0};
#pragma unroll 1
  for (u32 first = 0; first < a.count; first += 4) {
    ulonglong2 x[4] = {};
#pragma unroll
    for (u32 s = 0; s < 4; s++) {
      if (first + s < a.count) x[s] = at.in(a.summands[first + s], at.k);
    }
#pragma unroll
    for (u32 s = 0; s < 4; s++) {
      bool negate = a.negate >> (first + s) & 1;
      total.x += negate ? q - x[s].x : x[s].x;
      total.y += negate ? q - x[s].y : x[s].y;
    }
    total.x = fold(fold(fold(total.x, 4 * q), 2 * q), q);
    total.y = fold(fold(fold(total.y, 4 * q), 2 * q), q);
  }
  at.in(a.dst, at.k) = total;
}
