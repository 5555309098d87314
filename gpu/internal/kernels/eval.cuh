// The end of a form: the forward row pass, plus a sum of products. A share is
// finished in registers and written once.
#pragma once
#include "fine.cuh"
#include "operand.cuh"
#include "summands.cuh"

const u32 MAX_TERMS = 5; // each kilobyte of arguments slows a launch by a microsecond

struct Term {
  Operand x, y;
  const Factor *scale; // by prime; null means 1
  const u64 *only;     // the primes where the term counts, by polynomial
  u32 only_count, negate;
};

enum Start : u32 {
  FROM_ZERO,
  FROM_CANONICAL, // src is added as it is
  FROM_HALFWAY,   // src is what the forward column pass left
};

// Memory that has been used, and is secret.
struct Wipe {
  u64 *words, count;
};

struct EvalArgs {
  Batch batch;
  View dst[2]; // if both are set, they take the polynomials in turn
  View src; // may have fewer polynomials than the batch; the others start from zero
  u32 start;
  u32 scatter; // if set, the inverse of a Galois element to apply to the result
  Wipe wipes[2]; // the noise, and an unstored source of the lift
  u32 term_count;
  unsigned short summand_count, summed; // the summands count for the first `summed` polynomials
  u32 invert; // go on with the inverse row pass, for a lift of the result
  unsigned short each;  // for eval_shares: the polynomials of a warp
  unsigned short early; // for eval_fine: the kernel before writes no operand, so the terms need not wait for it
  Term terms[MAX_TERMS];

  // Plain summands take the room after the last term.
  INLINE const View *summands() const { return (const View *)(terms + term_count); }
  INLINE u32 summands_of(Chunk c) const { return c.k < summed ? summand_count : 0; }
  INLINE u32 start_of(Chunk c) const { return c.k < src.count ? start : FROM_ZERO; }
  INLINE u64 *output(Chunk c, u32 i) const { return dst[1].base ? dst[c.k & 1].row(c.k / 2, i, batch.log_n) : dst[0].row(c.k, i, batch.log_n); }

  // All threads of the launch share the work.
  INLINE void wipe() const {
    u32 threads = gridDim.y * gridDim.x * blockDim.x;
    for (const Wipe &w : wipes) {
#pragma unroll 1
      for (u64 j = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x; j < w.count; j += threads) global(w.words)[j] = 0;
    }
  }
};

INLINE bool counts(const Term &t, Chunk c, u32 i) { return !t.only_count || __ldg(t.only + wrap(c.k, t.only_count)) >> i & 1; }

template <class F> INLINE void add_term(const F &f, typename F::Value (&sum)[8], const Term &t, Chunk c, u32 i, const Prime &p, const Batch &b) {
  // With so few polynomials, an operand is hardly read twice, and would only push the column pass's results out of the cache.
  bool last_use = b.count <= 2;
  u64 x[8];
  typename F::Value v[8];
  if (t.scale) prefetch_l1(t.scale + i);
  EACH(e) x[e] = 1;
  if (t.x.kind != ABSENT) fetch(x, t.x, c, i, p, b.log_n, last_use);
  if (t.y.kind != ABSENT) {
    u64 y[8];
    fetch(y, t.y, c, i, p, b.log_n, last_use);
    EACH(e) v[e] = f.multiply(f.from(x[e]), f.from(y[e]));
  } else {
    EACH(e) v[e] = f.from(x[e]);
  }
  if (t.scale) {
    Factor w = load(t.scale + i);
    EACH(e) v[e] = f.scale(v[e], w);
  }
  if (t.negate) {
    EACH(e) sum[e] = f.subtract(sum[e], v[e]);
  } else {
    EACH(e) sum[e] = f.add(sum[e], v[e]);
  }
}

template <class F> INLINE void add_terms(const F &f, typename F::Value (&v)[8], const EvalArgs &a, u32 first, Chunk c, u32 i, const Prime &p) {
#pragma unroll 1
  for (u32 t = first; t < a.term_count; t++) {
    if (counts(a.terms[t], c, i)) add_term(f, v, a.terms[t], c, i, p, a.batch);
  }
}

INLINE void evaluate(const EvalArgs &a) {
  u32 log_n = a.batch.log_n, i = a.batch.falling();
  Chunk c = Chunk::mine(a.batch);
  Prime p = a.batch.prime(i);
  const u64 *src = a.src.row(c.k, i, log_n) + c.entry(0);
  u32 start = a.start_of(c);
  await_earlier_kernels();
  if (!c.exists(log_n)) return a.wipe();

  u64 sum[8] = {};
  if (start != FROM_ZERO) EACH(e) sum[e] = src[32 * e];
#pragma unroll 1
  for (u32 s = 0; s < a.summands_of(c); s++) prefetch_l2(a.summands()[s].row(c.k, i, log_n) + c.index * 256 + 8 * lane());
  a.wipe();
  with_arithmetic(p, [&](auto f) {
    typedef decltype(f) F;
    typename F::Value v[8];
    if (start == FROM_HALFWAY) {
      RowRoots<F> roots(p, false, c.index, log_n);
      roots.prefetch();
      EACH(e) v[e] = f.from_raw(sum[e]);
      forward_rows(f, v, roots);
      redeal<1, 32, F>(v);
    } else {
      EACH(e) v[e] = f.from(sum[e]);
    }
    add_terms(f, v, a, 0, c, i, p);
    EACH(e) sum[e] = f.canonical(v[e]);
  });
  if (u32 count = a.summands_of(c)) {
    Wide f(a.batch.prime(i));
    add_summands<3>(sum, count, 0, f, [&](u64(&x)[8], u32 s) {
      const u64 *row = a.summands()[s].row(c.k, i, log_n) + c.entry(0);
      EACH(e) x[e] = load_last(row + 32 * e);
    });
    EACH(e) sum[e] = f.canonical(sum[e]);
  }
  if (a.invert) inverse_rows(sum, a.batch.prime(i), c.index, log_n);
  store_chunk(a.output(c, i), sum, c, a.scatter, log_n);
}

KERNEL(eval, EvalArgs, 128, 6) { evaluate(a); }

// With fewer registers it is slower, but a launch that just exceeds what the card holds of eval needs no second wave.
KERNEL(eval_dense, EvalArgs, 128, 7) { evaluate(a); }

// For a small launch. A block has one chunk. Its first group does the transforms and the summands, and each further warp a term.
KERNEL(eval_fine, EvalArgs, 128 + 32 * MAX_TERMS, 3) {
  FineChunk c(a.batch);
  Prime p = a.batch.prime(c.i);
  u32 me = same_in_warp(warp()), start = a.start_of(c);
  if (a.early)
    see_finished_kernels();
  else
    await_earlier_kernels();
  u64 x[2] = {}, summed[2] = {};
  if (me < 4) {
    add_summands<8>(summed, a.summands_of(c), 0, Wide(p), [&](u64(&two)[2], u32 s) {
      ulonglong2 pair = c.neighbours(a.summands()[s]);
      two[0] = pair.x, two[1] = pair.y;
    });
    await_earlier_kernels();
    if (start != FROM_ZERO) UNROLLED(e, 2) x[e] = c.in(a.src)[start == FROM_HALFWAY ? member() + 128 * e : 2 * member() + e];
  }
  with_arithmetic(p, [&](auto f) {
    typedef decltype(f) F;
    typename F::Value v[2];
    if (me >= 4) {
      typename F::Value term[8] = {};
      if (counts(a.terms[me - 4], c, c.i)) add_term(f, term, a.terms[me - 4], c, c.i, p, a.batch);
      __syncwarp();
      EACH(e) shared[me * SLAB_WORDS + lane() + 32 * e] = F::raw(term[e]);
      await_earlier_kernels();
    } else if (start == FROM_HALFWAY) {
      UNROLLED(e, 2) v[e] = f.from_raw(x[e]);
      forward_finely(f, v, c.roots<F>(p, false), 8, shared);
      UNROLLED(e, 2) v[e] = f.settle(v[e]);
    } else {
      UNROLLED(e, 2) v[e] = f.from(x[e]);
    }
    if (a.invert && me == 0) RowRoots<F>(p, true, c.index, c.log_n).prefetch();
    a.wipe();
    __syncthreads();
    if (me >= 4) return;
#pragma unroll 1
    for (u32 t = 0; t < a.term_count; t++) UNROLLED(e, 2) v[e] = f.add(v[e], F::from_raw(shared[(4 + t) * SLAB_WORDS + 2 * member() + e]));
    UNROLLED(e, 2) x[e] = f.canonical(f.add(v[e], f.from(summed[e])));
    if (a.invert) return c.invert(f, x, c.roots<F>(p, true), a.dst[0]);
    u64 *row = a.output(c, c.i);
    u32 j = c.index * 256 + 2 * member();
    if (a.scatter) j = galois_source(a.scatter, j, c.log_n);
    UNROLLED(e, 2) row[j ^ e] = x[e];
  });
}
