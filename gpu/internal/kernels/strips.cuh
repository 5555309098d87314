// A small lift in one launch: from the source's inverse column pass, or from the drawing of
// its noise, to the forward column pass. A launch would cost more than any of these steps.
//
// A block owns a strip: 256 entries that make whole columns, numbered row by row. So a warp
// transforms a strip just as it does a chunk, but stops after log N - 8 stages. The block's warps
// take a source prime each, then share the extension, and then take a target prime each.
// Nothing is computed twice, but the narrow strips of a large degree coalesce badly.
#pragma once
#include "lift.cuh"

const u32 MAX_WARPS = 16;

struct Strip : Columns {
  INLINE explicit Strip(u32 log_n) : Columns(log_n, log_n - 8) {}

  // Calls visit on each of the lane's entries of a row. They are 32 apart in the strip, or
  // halfway through a transform that ends in its second round, 4 apart.
  template <class T, class Visit> INLINE void each(T *row, bool halfway, Visit visit) const {
    bool second = halfway && stages > 3 && stages <= 6;
    u32 steps[3];
    UNROLLED(bit, 3) steps[bit] = opaque(spread((second ? 4 : 32) << bit));
    visit_eight(row, second ? first_entry<4>() : lane(), steps, visit);
  }

  // A block of the cipher has eight neighbours, of which a narrow strip holds only some. So a draw takes this many warps.
  INLINE u32 drawing_warps() const { return stages > 5 ? 1 << (stages - 5) : 1; }
  // Calls draw(block) for the lane's block, and then keep(e, u) if its value e is the strip's entry u.
  template <class Draw, class Keep> INLINE void draw(u32 part, Draw draw, Keep keep) const {
    u32 log_kept = log_width < 3 ? log_width : 3, u = (32 * part + lane()) << log_kept, j = first_column + spread(u);
    draw(j / 8);
    EACH(e) if ((e ^ j % 8) >> log_kept == 0) keep(e, u + e - j % 8);
  }
};

template <class F> INLINE Roots<F> strip_roots(const Factor *table, u32 node) {
  const Factor *stages[3] = {table + node, table + 2 * node, table + 4 * node};
  return Roots<F>([&](int n) { return F::root(load(stages[(n > 1) + (n > 3)] + heap_index(0, n))); });
}

INLINE const Factor *prefetched_roots(const Batch &b, u32 i, bool inverse, const Strip &t) {
  const Factor *table = global(b.primes)[i].column_roots[inverse];
#pragma unroll 1
  for (u32 node = 2 * lane(); node >> t.stages == 0; node += 64) prefetch_l1(table + node);
  return table;
}

// As start_forward in columns.cuh.
INLINE void start_forward(u64 (&x)[8], const Factor *roots, const Prime &p, const Strip &t) {
  with_arithmetic(p, [&](auto f) {
    typedef decltype(f) F;
    typename F::Value v[8];
    EACH(e) v[e] = f.from(x[e]);
    if (t.stages > 0) forward_round<4>(f, v, strip_roots<F>(roots, 1), t.stages);
    if (t.stages > 3) {
      Roots<F> next = strip_roots<F>(roots, 8 + lane() / 4);
      redeal<32, 4, F>(v);
      forward_round<4>(f, v, next, t.stages - 3);
    }
    if (t.stages > 6) {
      Roots<F> next = strip_roots<F>(roots, 32 + lane());
      redeal<4, 1, F>(v);
      forward_round<2>(f, v, next, t.stages - 6);
      redeal<1, 32, F>(v);
    }
    EACH(e) x[e] = f.raw(v[e]);
  });
}

// As finish_inverse in columns.cuh.
INLINE void finish_inverse(u64 (&y)[8], bool halfway, Factor factor, const Factor *roots, const Prime &p, const Strip &t) {
  with_arithmetic(p, [&](auto f) {
    typedef decltype(f) F;
    typename F::Value v[8];
    u32 stages = halfway ? t.stages : 0;
    EACH(e) v[e] = halfway ? f.from_raw(y[e]) : f.from(y[e]);
    if (stages > 6) {
      redeal<32, 1, F>(v);
      inverse_round<2>(f, v, strip_roots<F>(roots, 32 + lane()), stages - 6);
      redeal<1, 4, F>(v);
    }
    if (stages > 3) {
      inverse_round<4>(f, v, strip_roots<F>(roots, 8 + lane() / 4), stages - 3);
      redeal<4, 32, F>(v);
    }
    if (stages > 0) inverse_round<4>(f, v, strip_roots<F>(roots, 1), stages);
    EACH(e) y[e] = f.canonical(f.scale(v[e], factor));
  });
}

// Shared memory has a slab and a list of weights for each warp, then the drawn noise, and then a slab for each source. A
// block has at least as many warps as sources, and as targets.
struct StripLift {
  const LiftArgs &a;
  Strip t;
  u32 me, warps, d, first_limb, targets;
  u64 digit;
  u32 sources;

  INLINE explicit StripLift(const LiftArgs &a)
      : a(a), t(a.batch.log_n), me(same_in_warp(warp())), warps(blockDim.x / 32), d(a.source.digit_count ? wrap(t.k, a.source.digit_count) : 0),
        first_limb(blockIdx.y * a.primes_each), targets(min(a.prime_count - first_limb, a.primes_each)),
        digit(a.source.digit_count > 1 ? __ldg(a.source.digits + d) : a.source.primes), sources(__popcll(digit)) {}

  // The weights times 2^64, that of the overflow first. Then come q and its inverse modulo 2^64.
  INLINE u64 *weights(u32 target) const { return shared + warps * SLAB_WORDS + target * (MAX_WARPS + 4); }
  INLINE signed char *noise() const { return (signed char *)weights(warps); }
  // The residues are followed by 1 / q.
  INLINE u64 *residues(u32 source) const { return weights(warps) + 32 + source * SLAB_WORDS; }
  INLINE u32 prime(u32 target) const { return a.batch.limbs[first_limb + target]; }
  INLINE bool wanted(u32 target) const { return target < targets && !(a.source.skip_own && digit >> prime(target) & 1); }

  // The last warps draw the noise, and the first an undrawn source.
  INLINE void draw() const {
#pragma unroll 1
    for (u32 part = warps - 1 - me; a.redraw.distribution && part < t.drawing_warps(); part += warps) {
      u64 bytes;
      t.draw(part, [&](u32 block) { bytes = small_bytes(a.redraw, t.k, block); }, [&](int e, u32 u) { noise()[u] = bytes >> 8 * e; });
    }
#pragma unroll 1
    for (u32 part = me; a.source.state == UNDRAWN && part < t.drawing_warps(); part += warps) {
      u32 i = lowest(digit), m = wrap(divide(t.k, a.source.repeat), a.source.polys.count);
      Prime p = a.batch.prime(i);
      Wide f(p);
      Factor pre = load(a.source.pre + i);
      u64 x[8];
      t.draw(part, [&](u32 block) { draw_block<false>(x, me, a.undrawn, m, i, block, p.q, p.word.value); },
             [&](int e, u32 u) { residues(0)[u] = f.canonical(f.scale(a.negate_undrawn ? p.q - x[e] : x[e], pre)); });
    }
  }

  // Waits for earlier kernels, and scales the warp's source if it has a stored one.
  INLINE void read() const {
    bool halfway = a.source.state == HALFWAY, has = me < sources && a.source.state != UNDRAWN;
    u64 rest = digit, y[8];
#pragma unroll 1
    for (u32 before = 0; has && before < me; before++) rest &= rest - 1;
    u32 i = has ? lowest(rest) : prime(0);
    Prime p = a.batch.prime(i);
    if (has) {
      Factor pre = load(a.source.pre + i);
      const Factor *roots = prefetched_roots(a.batch, i, true, t);
      const u64 *row = a.source.row(t, i);
      await_earlier_kernels();
      t.each(row, halfway, [&](int e, u64 entry) { y[e] = entry; });
      finish_inverse(y, halfway, pre, roots, p, t);
    } else {
      await_earlier_kernels();
    }
    if (a.source.noise.scale) __syncthreads();
    if (!has) return;
    if (a.source.noise.scale) add_to_source(y, a.source.noise, i, p, t, noise());
    EACH(e) residues(me)[lane() + 32 * e] = y[e];
    residues(me)[256] = __double_as_longlong(p.inverse);
  }

  // Leaves each target's coefficients in the slab of its warp. A warp takes a quarter of a strip at a time.
  INLINE void extend() const {
#pragma unroll 1
    for (u32 quarter = me; quarter < 4 * targets; quarter += warps) {
      u32 target = quarter / 4, u = quarter % 4 * 64 + 2 * lane();
      if (!wanted(target)) continue;
      const u64 *weight = weights(target), *y = residues(0);
      LongSum sums[2];
      double overflow[2] = {0.5, 0.5};
#pragma unroll 2
      for (u32 source = 1; source <= sources; source++, y += SLAB_WORDS) {
        ulonglong2 two = *(const ulonglong2 *)(y + u);
        sums[0].add(two.x, weight[source]), overflow[0] = fma((double)two.x, __longlong_as_double(y[256]), overflow[0]);
        sums[1].add(two.y, weight[source]), overflow[1] = fma((double)two.y, __longlong_as_double(y[256]), overflow[1]);
      }
      Montgomery m(weight[MAX_WARPS + 1], weight[MAX_WARPS + 2]);
      UNROLLED(e, 2) sums[e].add((u32)overflow[e], weight[0]);
      *(ulonglong2 *)(shared + target * SLAB_WORDS + u) = {sums[0].reduce(m), sums[1].reduce(m)};
    }
  }
};

KERNEL(lift_strips, LiftArgs, 32 * MAX_WARPS, 1) {
  StripLift s(a);
  const Strip &t = s.t;
  u32 me = s.me, i = s.prime(me < s.targets ? me : 0);
  Prime p = a.batch.prime(i);
  const Factor *roots = prefetched_roots(a.batch, i, false, t), *weights = a.source.weights + (s.d * a.prime_count + s.first_limb + me) * a.source.weight_stride;
  Factor weight = {}, minus_modulus = {};
  u64 source_prime = s.sources == 1 ? a.batch.prime(lowest(s.digit)).q : 0;
  if (me < s.targets && s.sources > 0) minus_modulus = load(weights), weight = load(weights + (s.sources == 1 ? 1 : min(lane(), s.sources)));
  if (eager() && a.source.state == UNDRAWN) await_earlier_kernels(); // Then the next kernel works beside the drawing.
  s.draw();
  s.read();
  if (s.sources > 1 && lane() < MAX_WARPS + 3) { // a Shoup companion times -q is its factor times 2^64
    s.weights(me)[lane()] = lane() <= MAX_WARPS ? weight.shoup * -p.q : lane() == MAX_WARPS + 1 ? p.q : Montgomery(p.q).inverse;
  }
  __syncthreads();
  if (s.sources > 1) s.extend(), __syncthreads();
  if (!s.wanted(me)) return;

  u64 x[8] = {};
  if (s.sources > 1) {
    EACH(e) x[e] = shared[me * SLAB_WORDS + lane() + 32 * e];
  } else if (s.sources == 1) {
    u64 y[8];
    EACH(e) y[e] = s.residues(0)[lane() + 32 * e];
    extend_one(x, y, source_prime, minus_modulus, weight, Wide(p));
  }
#pragma unroll 1
  for (u32 n = 0; n < a.noise_count; n++) add_integers(x, a.noise[n], i, p, t, a.noise[n].words ? nullptr : s.noise());
  if (a.transform) {
    start_forward(x, roots, p, t);
  } else {
    EACH(e) x[e] = Wide(p).canonical(x[e]);
  }
  t.each(a.dst.row(t.k, i, t.log_n), a.transform, [&](int e, u64 &entry) { entry = x[e]; });
}
