// Gadget digits, as backend.Gadget defines them.
#pragma once
#include "platform.cuh"

// A centred residue.
template <class Unsigned> struct Centred {
  Unsigned magnitude;
  bool negative;
};

template <class Unsigned> INLINE Centred<Unsigned> centre(Unsigned canonical, Unsigned modulus) {
  bool negative = canonical > modulus / 2;
  return {negative ? modulus - canonical : canonical, negative};
}

struct Gadget {
  u32 levels, bits;
  u32 dropped; // the low bits that no digit holds; at least 1

  template <class Digit, class Unsigned> INLINE Digit digit(Centred<Unsigned> x, u32 level) const {
    Unsigned half = (Unsigned)1 << (bits - 1), m = (x.magnitude + ((Unsigned)1 << (dropped - 1))) >> dropped;
    for (u32 below = level + 1; below < levels; below++) m = (m + half) >> bits;
    Digit d = level == 0 ? (Digit)m : (Digit)((m + half) & (2 * half - 1)) - (Digit)half;
    return x.negative ? -d : d;
  }
};
