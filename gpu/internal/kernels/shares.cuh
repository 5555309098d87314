// The end of a large share of keys: eval.cuh for a form whose first term is a stored polynomial, the secret, times
// uniform ones. A warp takes the same chunk of several polynomials, and prepares its entries of the secret
// once. The row pass leaves a lane eight neighbours, and those are a block of the cipher.
#pragma once
#include "eval.cuh"
#include "montgomery.cuh"

// A lane's entries of the secret, as the arithmetic F multiplies uniform entries by them most quickly.
template <class F> struct Held;

template <> struct Held<Narrow> {
  static constexpr bool raised = false;
  double x[8];

  INLINE void set(int e, u64 entry, const Prime &) { x[e] = Narrow::from(entry); }
  INLINE double times(const Narrow &f, int e, u64 drawn) const { return f.multiply(f.from(drawn), x[e]); }
};

// A raised draw is times -2^64, so the factor is the entry over that. For r = -entry, it is (r + shoup * q) / 2^64.
template <> struct Held<Wide> {
  static constexpr bool raised = true;
  Factor x[8];

  INLINE void set(int e, u64 entry, const Prime &p) {
    u64 r = entry ? p.q - entry : 0, shoup = -r * Montgomery(p.q).inverse;
    x[e] = {__umul64hi(shoup, p.q) + (r != 0), shoup};
  }
  INLINE u64 times(const Wide &f, int e, u64 drawn) const { return f.scale(drawn, x[e]); }
};

// The secret and its Galois element are the same for all of a warp's polynomials.
KERNEL(eval_shares, EvalArgs, 128, 4) {
  u32 log_n = a.batch.log_n, i = a.batch.falling(), groups = a.batch.count / a.each;
  u32 item = blockIdx.x * (blockDim.x / 32) + same_in_warp(warp());
  Chunk c = {item % groups * a.each, item / groups};
  Prime p = a.batch.prime(i);
  const Term &product = a.terms[0];
  await_earlier_kernels();
  a.wipe();
  if (!c.exists(log_n)) return;
  const u64 *src = a.src.row(c.k, i, log_n) + c.entry(0);
  u64 *dst = a.dst[0].row(c.k, i, log_n) + c.entry(0), x[8];
  prefetch_l2(src + 7 * lane());
  fetch(x, product.x, c, i, p, log_n);
  redeal<32, 1, Wide>(x);
  if (product.scale) EACH(e) x[e] = Wide(p).canonical(Wide(p).scale(x[e], load(product.scale + i)));
  if (product.negate) EACH(e) x[e] = fold(p.q - x[e], p.q);

  with_arithmetic(p, [&](auto f) {
    typedef decltype(f) F;
    RowRoots<F> roots(p, false, c.index, log_n);
    roots.prefetch();
    Held<F> secret;
    EACH(e) secret.set(e, x[e], p);
#pragma unroll 1
    for (u32 end = c.k + a.each; c.k < end; c.k++, src += (u64)a.src.stride << log_n, dst += (u64)a.dst[0].stride << log_n) {
      typename F::Value v[8];
      EACH(e) v[e] = f.from_raw(src[32 * e]);
      if (c.k + 1 < end) prefetch_l2(src + ((u64)a.src.stride << log_n) + 7 * lane());
      bool others = a.term_count > 2 || (a.term_count == 2 && counts(a.terms[1], c, i));
      forward_rows(f, v, roots);
      __syncwarp();
      draw_block<Held<F>::raised>(x, warp(), product.y, c.k, i, c.index * 32 + lane(), p.q, p.word.value);
      EACH(e) v[e] = f.add(v[e], secret.times(f, e, x[e]));
      redeal<1, 32, F>(v);
      if (others) add_terms(f, v, a, 1, c, i, p);
      EACH(e) dst[32 * e] = f.canonical(v[e]);
    }
  });
}
