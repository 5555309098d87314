// Arithmetic modulo one prime, in two forms with one interface: Wide in 64-bit
// integers and Narrow in doubles. Both are exact, so they give the same residues.
#pragma once
#include "platform.cuh"

// A constant factor with its Shoup companion, floor(value * 2^64 / q).
struct alignas(16) Factor {
  u64 value, shoup;
};

// How often a forward transform must reduce its values, which grow with each stage.
enum Tidying : u32 { NEVER, EACH_ROUND, EACH_STAGE };

struct alignas(16) Prime {
  u64 q;
  u64 barrett;    // floor(2^(bits+62) / q)
  Factor word;    // 2^64 mod q
  u64 shoup_one;  // floor(2^64 / q)
  double inverse; // 1 / q
  u32 bits;
  unsigned short tidying, narrow; // the latter chooses Narrow, for a prime of at most 50 bits
  const void *row_roots; // N forward and N inverse, of the arithmetic's Root type; see rows.cuh
};

INLINE Factor load(const Factor *p) {
  ulonglong2 f = __ldg((const ulonglong2 *)p);
  return {f.x, f.y};
}
INLINE double load(const double *p) { return __ldg(p); }

// Takes x from [0, 2m) to [0, m).
INLINE u64 fold(u64 x, u64 m) { return (i64)(x - m) < 0 ? x : x - m; }

// Values are below 4q, except in a forward transform, where each stage adds 3q.
// Below 2^58, a whole transform fits a word.
struct Wide {
  typedef u64 Value;
  typedef Factor Root;
  static constexpr bool is_wide = true;
  u64 q, minus_q, q3, q4, barrett, zero;
  u32 shift, shoup_one, tidying;

  INLINE explicit Wide(const Prime &p)
      : q(p.q), minus_q(-p.q), q3(opaque(2 * p.q) + p.q), q4(4 * p.q), barrett(p.barrett), zero(p.barrett >> 63), shift(p.bits - 2), shoup_one(p.shoup_one), tidying(p.tidying) {}

  // The compiler does not see what q3 and zero are, which steers it to the adder. This shows it.
  INLINE void drop_hints() { q3 = 3 * q, zero = 0; }

  INLINE u64 from(u64 x) const { return x; }
  INLINE u64 canonical(u64 x) const { return fold(fold(x, 2 * q), q); }
  // Between the two passes of a transform, rows hold raw values.
  static INLINE u64 raw(u64 x) { return x; }
  static INLINE u64 from_raw(u64 x) { return x; }

  INLINE u64 add(u64 x, u64 y) const { return fold(x + y, q4); }
  INLINE u64 subtract(u64 x, u64 y) const { return fold(x + q4 - y, q4); }
  // Takes any word x to below 3q, and adds it to sum.
  INLINE u64 scale(u64 x, Factor w, u64 sum = 0) const {
    return multiply_add(high_estimate(x, w.shoup), minus_q, multiply_add(x, w.value, sum));
  }
  // x and y are canonical.
  INLINE u64 multiply(u64 x, u64 y) const {
    unsigned __int128 product = (unsigned __int128)x * y;
    u64 low = product, top = (u64)(product >> 64) << (64 - shift) | low >> shift;
    return multiply_add(high_estimate(top, barrett), minus_q, low);
  }

  // Takes any word to below 3q, if q is above 2^33.
  INLINE u64 tidy(u64 x) const { return x + __umulhi(x >> 32, shoup_one) * minus_q; }
  // Takes a value of a transform to below 2q, for any q. Such a value is below 64q, so
  // 32 of its bits are enough to estimate the quotient.
  INLINE u64 settle(u64 x) const {
    u32 dropped = shift < 24 ? 0 : shift < 56 ? shift - 24 : 32;
    return x + (__umulhi(x >> dropped, barrett >> 31) >> (shift + 1 - dropped)) * minus_q;
  }
  // Takes a settled value to a word below 2q.
  static INLINE u64 word(u64 x) { return x; }
  static INLINE Factor root(Factor stored) { return stored; }

  INLINE void forward(u64 &x, u64 &y, Factor w) const {
    u64 t = scale(y, w);
    y = x + q3 - t;
    x = x + t + zero; // the assembler would give a sum of two to the busy multiplier
  }
  INLINE u64 before_inverse(u64 x) const { return x; }
  INLINE void inverse(u64 &x, u64 &y, Factor w) const {
    u64 difference = x + q4 - y;
    x = add(x, y);
    y = scale(difference, w);
  }
};

// Values are signed integers held in doubles. A product x*w is exact while
// |x*w/q| < 2^51, and is then at most q/2 + q*|x*w/q|/2^52. With centred roots, one
// tidy per three stages keeps |x| within 4q, which is enough. Below 2^47, a
// forward transform needs none.
struct Narrow {
  typedef double Value;
  typedef double Root;
  static constexpr bool is_wide = false;
  static constexpr double two52 = 4503599627370496.0;
  static constexpr double rounder = 1.5 * two52; // adding it rounds to an integer
  double q, reciprocal;
  u64 word_q;
  u32 tidying;

  INLINE explicit Narrow(const Prime &p) : q(from(p.q)), reciprocal(p.inverse), word_q(p.q), tidying(p.tidying) {}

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
  static INLINE double add(double x, double y) { return x + y; }
  static INLINE double subtract(double x, double y) { return x - y; }
  INLINE double multiply(double x, double y) const {
    double high = x * y, low = fma(x, y, -high);
    return tidy(high) + low;
  }
  INLINE double scale(double x, Factor w) const { return multiply(x, from(w.value) - (w.value > word_q / 2 ? q : 0.0)); }

  INLINE double settle(double x) const { return tidy(x); }
  INLINE u64 word(double x) const { return __double_as_longlong(x + (q + two52)) - 0x4330000000000000; }
  static INLINE double root(Factor stored) { return from_raw(stored.value); }

  INLINE void forward(double &x, double &y, double w) const {
    double t = multiply(y, w);
    y = x - t;
    x = x + t;
  }
  INLINE double before_inverse(double x) const { return tidy(x); }
  INLINE void inverse(double &x, double &y, double w) const {
    double difference = x - y;
    x = x + y;
    y = multiply(difference, w);
  }
};

// Any word, and high * 2^64 + low, to below 4q.
INLINE u64 reduce(u64 x, const Prime &p) { return multiply_add(high_estimate(x, p.shoup_one), -p.q, x); }
INLINE u64 reduce(u64 high, u64 low, const Prime &p) { return fold(Wide(p).scale(high, p.word, reduce(low, p)), 4 * p.q); }

// Calls body with the prime's arithmetic. All threads of a block share a prime.
template <class Body> INLINE void with_arithmetic(const Prime &p, Body body) {
  if (p.narrow)
    body(Narrow(p));
  else
    body(Wide(p));
}
