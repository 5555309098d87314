// Sums of products in 128 bits, with one Montgomery reduction at the end: that takes
// half the multiplications of an exact one.
#pragma once
#include "modular.cuh"

struct Montgomery {
  u64 q, inverse; // 1 / q modulo 2^64

  // As q is 1 modulo 2^9, 2 - q is right to 18 bits, and each Newton step doubles them.
  INLINE explicit Montgomery(u64 q) : q(q), inverse(2 - q) {
    inverse *= 2 - q * inverse, inverse *= 2 - q * inverse;
    inverse = (u64)opaque(inverse >> 32) << 32 | opaque(inverse); // or it is computed anew at each use
  }

  // Divides high * 2^64 + low by 2^64 modulo q. The result is at most high + q.
  INLINE u64 reduce(u64 high, u64 low) const { return high + q - __umul64hi(low * inverse, q); }
};
