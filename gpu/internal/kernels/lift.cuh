// The start of a form: integers from other primes, from noise or from reals are
// reduced into the block's prime and go straight into the forward column pass.
// Their residues never reach memory.
#pragma once
#include "columns.cuh"
#include "noise.cuh"

// How much of the inverse transform the source still lacks. Finishing it here
// repeats that work for every target prime, but saves a launch: for small
// batches, the launch costs more.
enum SourceState : u32 {
  NO_SOURCE,
  SCALED,       // coefficients, already times `pre`
  COEFFICIENTS,
  HALFWAY,      // what the inverse row pass left
};

struct Source {
  View polys;
  u32 state, repeat;
  const u64 *digits; // the primes of each digit
  u32 digit_count;
  u32 skip_own;          // leave out rows whose prime is in the digit
  const Factor *pre;     // by digit (pre_stride apart) and prime
  const Factor *weights; // by digit and target: that of the overflow, then one per source prime
  u32 pre_stride, weight_stride;
};

struct Integers {
  const u64 *words;    // as noise.cuh writes them
  const Factor *scale; // by prime; null means 1
  u32 rows;            // per polynomial; 0 for bytes
  u32 negate;
};

struct LiftArgs {
  Batch batch;
  View dst;
  u32 log_width;
  u32 transform; // if 0, dst gets canonical coefficients
  Source source;
  const double *reals;
  double real_scale;
  u32 *fault; // set if a scaled real is not finite
  u64 noise_count;
  Integers noise[MAX_NOISE];
};

// Sets x to the centred lift of the digit's residues.
INLINE void extend(u64 (&x)[8], const LiftArgs &a, u32 d, u64 digit, const Wide &f, const Tile &t) {
  const Source &s = a.source;
  u32 poly = wrap(divide(t.k, s.repeat), s.polys.count);
  const Factor *weight = s.weights + (d * gridDim.y + blockIdx.y) * s.weight_stride;
  Factor minus_modulus = load(weight++);
  bool single = !(digit & (digit - 1));
  double overflow[8];
  EACH(e) overflow[e] = 0.5;
#pragma unroll 1
  for (; digit; digit &= digit - 1) {
    u32 i = lowest(digit);
    const Prime &p = a.batch.prime(i);
    const u64 *row = s.polys.row(poly, i, a.batch.log_n);
    Factor w = load(weight++);
    u64 y[8];
    if (s.state == SCALED) {
      EACH(e) y[e] = row[t.entry(t.top, e)];
    } else {
      finish_inverse(y, row, s.state == HALFWAY, load(s.pre + d * s.pre_stride + i), p, t);
      __syncthreads();
    }
    if (single) {
      u64 q = p.q;
      if (w.value != 1 || q > f.q4) {
        EACH(e) x[e] = f.scale(y[e], w);
      } else {
        EACH(e) x[e] = y[e];
      }
      EACH(e) x[e] = f.add(x[e], y[e] > q / 2 ? minus_modulus.value : 0);
      return;
    }
    double inverse = p.inverse;
    EACH(e) {
      x[e] = f.add(x[e], f.scale(y[e], w));
      overflow[e] = fma((double)y[e], inverse, overflow[e]);
    }
  }
  EACH(e) x[e] = f.add(x[e], f.scale((u32)overflow[e], minus_modulus));
}

// high * 2^64 + low, below 4q.
INLINE u64 reduce(u64 high, u64 low, const Wide &f, const Prime &p) {
  return f.add(f.scale(high, p.word), f.scale(low, {1, p.shoup_one}));
}

INLINE void add_integers(u64 (&x)[8], const Integers &n, u32 i, u32 log_n, const Wide &f, const Prime &p, const Tile &t) {
  u64 r[8];
  if (n.rows == 0) {
    auto bytes = (const signed char *)global(n.words) + ((u64)t.k << log_n);
    EACH(e) r[e] = f.q + bytes[t.entry(t.top, e)];
  } else {
    const u64 *row = global(n.words) + ((u64)(t.k * n.rows + n.rows - 1) << log_n);
    EACH(e) r[e] = (i64)row[t.entry(t.top, e)] < 0 ? f.q - 1 : 0; // the sign, extended
#pragma unroll 1
    for (u32 l = 0; l < n.rows; l++, row -= 1u << log_n) {
      EACH(e) r[e] = reduce(r[e], row[t.entry(t.top, e)], f, p);
    }
  }
  if (n.scale) {
    Factor w = load(n.scale + i);
    EACH(e) r[e] = f.scale(r[e], w);
  }
  EACH(e) x[e] = f.add(x[e], n.negate ? f.q4 - r[e] : r[e]);
}

// An integer held in a double, however large, below 4q.
OUTLINE u64 reduce_real(double integer, const Prime &p) {
  Wide f(p);
  u64 bits = __double_as_longlong(integer), r;
  int exponent = (int)(bits >> 52 & 0x7ff) - 1075;
  if (exponent <= 11) {
    r = f.scale((u64)fabs(integer), {1, p.shoup_one});
  } else {
    unsigned __int128 shifted = (unsigned __int128)((bits & ((1ull << 52) - 1)) | 1ull << 52) << (exponent & 63);
    r = reduce(shifted >> 64, shifted, f, p);
#pragma unroll 1
    for (; exponent >= 64; exponent -= 64) r = f.scale(r, p.word);
  }
  return integer < 0 ? f.subtract(0, r) : r;
}

KERNEL(lift, LiftArgs, 256, 3) {
  await_earlier_kernels();
  u32 log_n = a.batch.log_n, i = a.batch.rising();
  Tile t(log_n, a.log_width);
  const Prime &p = a.batch.prime(i);
  Wide f(p);
  u64 x[8] = {};
  if (a.source.state != NO_SOURCE) {
    u32 d = wrap(t.k, a.source.digit_count);
    u64 digit = __ldg(a.source.digits + d);
    if (a.source.skip_own && digit >> i & 1) return;
    extend(x, a, d, digit, f, t);
  }
  if (a.reals) {
    const double *row = global(a.reals) + ((u64)t.k << log_n);
    double reals[8];
    EACH(e) reals[e] = rint(row[t.entry(t.top, e)] * a.real_scale);
    EACH(e) if (!(fabs(reals[e]) <= 1.7976931348623157e308)) *a.fault = 1;
    EACH(e) x[e] = reduce_real(reals[e], p);
  }
#pragma unroll 1
  for (u32 n = 0; n < a.noise_count; n++) add_integers(x, a.noise[n], i, log_n, f, p, t);

  u64 *dst = a.dst.row(t.k, i, log_n);
  if (a.transform) {
    start_forward(dst, x, p, t);
  } else {
    EACH(e) dst[t.entry(t.top, e)] = f.canonical(x[e]);
  }
}
