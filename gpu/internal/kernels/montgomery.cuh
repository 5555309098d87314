// Sums of products in 128 bits, with one Montgomery reduction at the end: that takes
// half the multiplications of an exact one.
#pragma once
#include "modular.cuh"

struct Montgomery {
  u64 q, inverse; // 1 / q modulo 2^64

  // As q is 1 modulo 2^9, 2 - q is right to 18 bits, and each Newton step doubles them.
  INLINE explicit Montgomery(u64 q) : q(q), inverse(2 - q) {
    inverse *= 2 - q * inverse, inverse *= 2 - q * inverse;
    inverse = opaque(inverse); // or it is computed anew at each use
  }

  INLINE Montgomery(u64 q, u64 inverse) : q(q), inverse(inverse) {}

  // Divides high * 2^64 + low by 2^64 modulo q. The result is at most high + q.
  INLINE u64 reduce(u64 high, u64 low) const { return high + q - __umul64hi(low * inverse, q); }
};

// A sum of products below 2^128, which takes fewer instructions for each than two words do, and more registers.
struct LongSum {
  u32 outer[4] = {}, middle[3] = {};

  INLINE void add(u64 a, u64 b) { accumulate(outer, middle, a, b); }
  INLINE unsigned __int128 value() const {
    auto words = [](u32 a, u32 b, u32 c, u32 d) { return (unsigned __int128)((u64)d << 32 | c) << 64 | ((u64)b << 32 | a); };
    return words(outer[0], outer[1], outer[2], outer[3]) + words(0, middle[0], middle[1], middle[2]);
  }
  INLINE u64 reduce(const Montgomery &m) const { return m.reduce(value() >> 64, value()); }
  // Takes the high word from below 8q to below 2q.
  INLINE void shrink(u64 q) {
    u64 low = value(), high = fold(fold(value() >> 64, 4 * q), 2 * q);
    *this = {{(u32)low, (u32)(low >> 32), (u32)high, (u32)(high >> 32)}};
  }
};
