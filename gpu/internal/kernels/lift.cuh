// The start of a form: integers from other primes, from noise or from reals are
// reduced into the block's prime and go straight into the forward column pass.
// Their residues never reach memory.
#pragma once
#include "integers.cuh"
#include "montgomery.cuh"
#include "noise.cuh"
#include "operand.cuh"

// How much of the inverse transform the source still lacks. Only strips.cuh takes one that is not scaled.
enum SourceState : u32 {
  SCALED, // coefficients, already times `pre`
  COEFFICIENTS,
  HALFWAY, // what the inverse row pass left
  UNDRAWN, // coefficients that the block draws itself
};

struct Source {
  View polys;
  u32 state, repeat;
  const u64 *digits; // the primes of each digit
  u64 primes;        // of all digits
  u32 digit_count;
  u32 skip_own;          // leave out rows whose prime is in the digit
  const Factor *pre;     // by prime
  const Factor *weights; // by digit and target: that of the overflow, then one per source prime
  u64 weight_stride;
  Integers noise; // if it has a scale, this is added to the scaled coefficients

  INLINE const u64 *row(const Columns &t, u32 i) const { return polys.row(wrap(divide(t.k, repeat), polys.count), i, t.log_n); }
};

struct LiftArgs {
  Batch batch;
  View dst;
  u64 transform; // if 0, dst gets canonical coefficients
  Source source;
  const double *reals;
  double real_scale;
  u32 *fault; // set if a scaled real is not finite
  u64 noise_count;
  Integers noise[MAX_NOISE];
  Draw redraw; // small noise that each block of lift_small or lift_strips draws itself: for small batches, a launch costs more
  Operand undrawn;
  u64 negate_undrawn;
  u32 primes_each, prime_count; // for lift_small and lift_strips: those of a block, and of dst
};

// Sets x to the centred lift of residues y modulo one prime q. That needs no estimate, and often no product.
INLINE void extend_one(u64 (&x)[8], const u64 (&y)[8], u64 q, Factor minus_modulus, Factor w, const Wide &f) {
  EACH(e) x[e] = y[e] > q / 2 ? minus_modulus.value : 0;
  if (w.value == 1 && q < 3 * f.q) {
    EACH(e) x[e] += y[e];
  } else {
    EACH(e) x[e] = f.scale(y[e], w, x[e]);
  }
}

// An integer held in a double, however large, below 4q.
INLINE u64 reduce_real(double integer, const Prime &p) {
  Wide f(p);
  u64 bits = __double_as_longlong(integer), r;
  int exponent = (int)(bits >> 52 & 0x7ff) - 1075;
  if (exponent <= 11) {
    r = reduce((u64)fabs(integer), p);
  } else {
    unsigned __int128 shifted = (unsigned __int128)((bits & ((1ull << 52) - 1)) | 1ull << 52) << (exponent & 63);
    r = reduce(shifted >> 64, shifted, p);
#pragma unroll 1
    for (; exponent >= 64; exponent -= 64) r = f.scale(r, p.word);
  }
  return integer < 0 ? f.subtract(0, r) : r;
}

// Calls begin(x, i, p, t), which also waits for earlier kernels and may give the
// row up. Then it adds the noise, and starts the transform.
template <class Begin> INLINE void lift(const LiftArgs &a, Begin begin) {
  u32 i = a.batch.rising();
  Tile t(a.batch.log_n);
  const Prime &p = a.batch.prime(i);
  share_root(column_root(a.batch, i, false), false);
  u64 x[8] = {};
  if (!begin(x, i, p, t)) return;
#pragma unroll 1
  for (u32 n = 0; n < a.noise_count; n++) add_integers(x, a.noise[n], i, p, t);
  if (a.transform) {
    start_forward(x, Prime(p), t);
  } else {
    EACH(e) x[e] = Wide(p).canonical(x[e]);
  }
  t.store(a.dst.row(t.k, i, t.log_n), x, a.transform);
}

// These are separate kernels because they differ in the registers that they need.

KERNEL(lift_integers, LiftArgs, 256, 3) {
  lift(a, [&](u64(&x)[8], u32, const Prime &p, const Tile &t) {
    await_earlier_kernels();
    if (!a.reals) return true;
    double reals[8];
    t.load(reals, global(a.reals) + ((u64)t.k << t.log_n), false);
    EACH(e) tile_slot<FIRST>(e) = __double_as_longlong(rint(reals[e] * a.real_scale));
#pragma unroll 2
    for (int e = 0; e < 8; e++) { // through shared memory, to keep the code short
      double integer = __longlong_as_double(tile_slot<FIRST>(e));
      if (!(fabs(integer) <= 1.7976931348623157e308) && *a.fault == 0) *a.fault = NOT_FINITE;
      tile_slot<FIRST>(e) = reduce_real(integer, p);
    }
    EACH(e) x[e] = tile_slot<FIRST>(e);
    return true;
  });
}

// One flooding noise and nothing else, as in a share of a decryption.
KERNEL(lift_flood, LiftArgs, 256, 4) {
  u32 i = a.batch.rising();
  Tile t(a.batch.log_n);
  Prime p = a.batch.prime(i);
  share_root(column_root(a.batch, i, false), false);
  await_earlier_kernels();
  u64 x[8];
  reduce_flood(x, a.noise[0], p, t);
  start_forward(x, p, t);
  t.store(a.dst.row(t.k, i, t.log_n), x, true);
}

// Any scaled source. extend.cuh is quicker for most that have several primes.
KERNEL(lift_scaled, LiftArgs, 256, 3) {
  lift(a, [&](u64(&x)[8], u32 target, const Prime &p, const Tile &t) {
    const Source &s = a.source;
    u32 d = wrap(t.k, s.digit_count);
    u64 digit = __ldg(s.digits + d), y[8];
    if (s.skip_own && digit >> target & 1) return await_earlier_kernels(), false;
    const Factor *weight = s.weights + (d * gridDim.y + blockIdx.y) * s.weight_stride;
    Factor minus_modulus = load(weight), w = load(weight + 1);
    u64 q = a.batch.prime(lowest(digit)).q;
    u32 sources = __popcll(digit);
    await_earlier_kernels();
    if (sources == 1) {
      t.load(y, s.row(t, lowest(digit)), false);
      return extend_one(x, y, q, minus_modulus, w, Wide(p)), true;
    }
    // The sum has 128 bits, and the weights are times 2^64, which is what their Shoup companions leave over.
    u64 high[8] = {};
    double overflow[8];
    EACH(e) overflow[e] = 0.5;
#pragma unroll 1
    for (; digit; digit &= digit - 1) {
      t.load(y, s.row(t, lowest(digit)), false);
      u64 raised = __ldg(&(++weight)->shoup) * -p.q;
      double inverse = a.batch.prime(lowest(digit)).inverse;
      EACH(e) accumulate(high[e], x[e], y[e], raised), overflow[e] = fma((double)y[e], inverse, overflow[e]);
      if (sources > 23) EACH(e) high[e] = fold(high[e], p.q); // fewer keep the high words below 3q
    }
    Montgomery m(p.q);
    EACH(e) accumulate(high[e], x[e], (u32)overflow[e], minus_modulus.shoup * -p.q), x[e] = m.reduce(high[e], x[e]);
    return true;
  });
}

// One small noise and nothing else, as in a key's share. A block reads it once for several primes.
KERNEL(lift_small, LiftArgs, 256, 4) {
  Tile t(a.batch.log_n);
  u32 limb = blockIdx.y * a.primes_each, end = limb + a.primes_each < a.prime_count ? limb + a.primes_each : a.prime_count;
  Factor root = column_root(a.batch, a.batch.limbs[limb], false);
  Prime p = a.batch.prime(a.batch.limbs[limb]);
  auto products = [&](u32 limb) { return (const ulonglong2 *)a.batch.primes[a.batch.limbs[limb]].small_products + threadIdx.x % 128; };
  ulonglong2 two = __ldg(products(limb));
  u32 bytes[2] = {};
  auto keep = [&](int e, int small) { bytes[e / 4] |= (u8)small << 8 * (e % 4); };
  if (a.redraw.distribution) {
    u64 *drawn = (u64 *)shared_roots(true);
    if (eager()) await_earlier_kernels();
    drawn[threadIdx.x] = small_bytes(a.redraw, t.k, (t.first_column + t.spread(8 * threadIdx.x)) / 8);
    __syncthreads();
    EACH(e) keep(e, ((const signed char *)drawn)[threadIdx.x + e * blockDim.x]);
    if (!eager()) await_earlier_kernels();
  } else {
    await_earlier_kernels();
    t.each(a.noise[0].bytes(t), false, keep);
  }
#pragma unroll 1
  for (;;) {
    u32 i = a.batch.limbs[limb];
    share_root(root, false);
    if (threadIdx.x < 128) ((ulonglong2 *)shared_products())[threadIdx.x] = two;
    if (++limb < end) prefetch_l1(products(limb)), prefetch_l1(&a.batch.primes[a.batch.limbs[limb]].column_roots[0][threadIdx.x]), prefetch_l1((const u64 *)&a.batch.prime(a.batch.limbs[limb]) + lane() % 2 * 4);
    u64 x[8];
    start_small(x, [&](int e) { return (int)(signed char)(bytes[e / 4] >> 8 * (e % 4)); }, p, t);
    t.store(a.dst.row(t.k, i, t.log_n), x, true);
    if (limb == end) return;
    two = __ldg(products(limb)), root = column_root(a.batch, a.batch.limbs[limb], false), p = a.batch.prime(a.batch.limbs[limb]);
    __syncthreads();
  }
}
