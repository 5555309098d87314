// Arithmetic modulo one prime, in two forms with one interface: Wide in 64-bit
// integers and Narrow in doubles. Both are exact, so they give the same residues.
#pragma once
#include "platform.cuh"

// A constant factor with its Shoup companion, floor(value * 2^64 / q).
struct alignas(16) Factor {
  u64 value, shoup;
};

enum Arithmetic : u32 {
  WIDE,   // any prime below 2^61
  NARROW, // below 2^50
  ROOMY,  // below 2^47: a whole forward transform fits a double unreduced
};

struct alignas(16) Prime {
  u64 q;
  u64 barrett;    // floor(2^(bits+62) / q)
  Factor word;    // 2^64 mod q
  u64 shoup_one;  // floor(2^64 / q)
  double inverse; // 1 / q
  u32 bits, arithmetic;
  u64 padding;
  const void *roots, *inverse_roots; // of the arithmetic's Root type; see rows.cuh for the order
};

INLINE Factor load(const Factor *p) {
  ulonglong2 f = __ldg((const ulonglong2 *)p);
  return {f.x, f.y};
}
INLINE double load(const double *p) { return __ldg(p); }

// Takes x from [0, 2m) to [0, m).
INLINE u64 fold(u64 x, u64 m) { return (i64)(x - m) < 0 ? x : x - m; }

// Values are below 4q, except in a forward transform, where they are below 8q.
struct Wide {
  typedef u64 Value;
  typedef Factor Root;
  u64 q, minus_q, q4, barrett;
  u32 shift;

  INLINE explicit Wide(const Prime &p) : q(p.q), minus_q(-p.q), q4(4 * p.q), barrett(p.barrett), shift(p.bits - 2) {}

  INLINE u64 from(u64 x) const { return x; }
  INLINE u64 canonical(u64 x) const { return fold(fold(x, 2 * q), q); }
  // Between the two passes of a transform, rows hold raw values.
  static INLINE u64 raw(u64 x) { return x; }
  static INLINE u64 from_raw(u64 x) { return x; }

  INLINE u64 add(u64 x, u64 y) const { return fold(x + y, q4); }
  INLINE u64 subtract(u64 x, u64 y) const { return fold(x + q4 - y, q4); }
  // x may be any word.
  INLINE u64 scale(u64 x, Factor w) const { return multiply_add(high_estimate(x, w.shoup), minus_q, multiply_add(x, w.value, 0)); }
  // x and y are canonical.
  INLINE u64 multiply(u64 x, u64 y) const {
    unsigned __int128 product = (unsigned __int128)x * y;
    u64 low = product, top = (u64)(product >> 64) << (64 - shift) | low >> shift;
    return multiply_add(high_estimate(top, barrett), minus_q, low);
  }

  // Brings an output of forward butterflies back to the usual range.
  INLINE u64 settle(u64 x) const { return fold(x, q4); }
  // The same, to the range that multiply takes.
  INLINE u64 multiplicand(u64 x) const { return canonical(settle(x)); }

  INLINE bool forward_needs_tidy() const { return false; }
  INLINE u64 tidy(u64 x) const { return x; }
  INLINE void forward(u64 &x, u64 &y, Factor w) const {
    u64 s = fold(x, q4), t = scale(y, w);
    x = s + t;
    y = s + q4 - t;
  }
  INLINE void inverse(u64 &x, u64 &y, Factor w) const {
    u64 difference = x + q4 - y;
    x = add(x, y);
    y = scale(difference, w);
  }
};

// Values are signed integers held in doubles. A product x*w is exact while
// |x*w/q| < 2^51, and is then at most q/2 + q*|x*w/q|/2^52. With centred roots, one
// tidy per three stages keeps |x| within 4q, which is enough.
struct Narrow {
  typedef double Value;
  typedef double Root;
  static constexpr double two52 = 4503599627370496.0;
  static constexpr double rounder = 1.5 * two52; // adding it rounds to an integer
  double q, reciprocal;
  u64 word_q;
  bool roomy;

  INLINE explicit Narrow(const Prime &p) : q(from(p.q)), reciprocal(p.inverse), word_q(p.q), roomy(p.arithmetic == ROOMY) {}

  // x is below 2^52. The card's own conversions are four times slower.
  static INLINE double from(u64 x) { return __longlong_as_double(x | 0x4330000000000000) - two52; }
  INLINE u64 canonical(double x) const {
    i64 r = __double_as_longlong(tidy(x) + rounder) - 0x4338000000000000;
    return r < 0 ? r + word_q : r;
  }
  static INLINE u64 raw(double x) { return __double_as_longlong(x); }
  static INLINE double from_raw(u64 x) { return __longlong_as_double(x); }

  INLINE double quotient(double x) const { return fma(x, reciprocal, rounder) - rounder; }
  INLINE double tidy(double x) const { return fma(-quotient(x), q, x); }
  INLINE double add(double x, double y) const { return tidy(x + y); }
  INLINE double multiply(double x, double y) const {
    double high = x * y, low = fma(x, y, -high);
    return tidy(high) + low;
  }
  INLINE double scale(double x, Factor w) const { return multiply(x, from(w.value) - (w.value > word_q / 2 ? q : 0.0)); }

  INLINE u64 settle(double x) const { return __double_as_longlong(tidy(x) + (q + two52)) - 0x4330000000000000; }
  INLINE double multiplicand(double x) const { return tidy(x); }

  INLINE bool forward_needs_tidy() const { return !roomy; }
  INLINE void forward(double &x, double &y, double w) const {
    double t = multiply(y, w);
    y = x - t;
    x = x + t;
  }
  INLINE void inverse(double &x, double &y, double w) const {
    double difference = x - y;
    x = x + y;
    y = multiply(difference, w);
  }
};

// Calls body with the prime's arithmetic. All threads of a block share a prime.
template <class Body> INLINE void with_arithmetic(const Prime &p, Body body) {
  if (p.arithmetic == WIDE)
    body(Wide(p));
  else
    body(Narrow(p));
}
