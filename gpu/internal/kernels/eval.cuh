// The end of a form: the forward row pass, plus a sum of products. A share is
// finished in registers and written once.
#pragma once
#include "operand.cuh"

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

struct EvalArgs {
  Batch batch;
  View dst[2]; // if both are set, they take the polynomials in turn
  View src;
  u32 start;
  u32 scatter; // if set, the inverse of a Galois element to apply to the result
  u64 *wipe;   // noise that has been used, and is secret
  u64 wipe_words;
  u32 term_count;
  u32 invert; // go on with the inverse row pass, for a lift of the result
  Term terms[MAX_TERMS];
};

INLINE void add_term(u64 (&sum)[8], const Term &t, Chunk c, u32 i, const Prime &p, u32 log_n) {
  if (t.only_count && !(__ldg(t.only + wrap(c.k, t.only_count)) >> i & 1)) return;
  Wide f(p);
  u64 x[8];
  EACH(e) x[e] = 1;
  if (t.x.kind != ABSENT) fetch(x, t.x, c, i, p, log_n);
  if (t.y.kind != ABSENT) {
    u64 y[8];
    fetch(y, t.y, c, i, p, log_n);
    EACH(e) x[e] = f.multiply(x[e], y[e]);
  }
  if (t.scale) {
    Factor w = load(t.scale + i);
    EACH(e) x[e] = f.scale(x[e], w);
  }
  if (t.negate) {
    EACH(e) sum[e] = f.subtract(sum[e], x[e]);
  } else {
    EACH(e) sum[e] = f.add(sum[e], x[e]);
  }
}

KERNEL(eval, EvalArgs, 128, 5) {
  u32 log_n = a.batch.log_n, i = a.batch.falling();
  Chunk c = Chunk::mine(a.batch);
  Prime p = a.batch.prime(i);
  const u64 *src = a.src.row(c.k, i, log_n) + c.entry(0);
  await_earlier_kernels();
  if (blockIdx.y == 0) {
#pragma unroll 1
    for (u64 j = blockIdx.x * blockDim.x + threadIdx.x; j < a.wipe_words; j += gridDim.x * blockDim.x) a.wipe[j] = 0;
  }
  if (!c.exists(log_n)) return;

  u64 sum[8] = {};
  if (a.start != FROM_ZERO) {
    EACH(e) sum[e] = src[32 * e];
  }
  if (a.start == FROM_HALFWAY) {
    forward_rows(sum, p, c.index, log_n);
    redeal<1, 32, Wide>(sum);
  }
#pragma unroll 1
  for (u32 t = 0; t < a.term_count; t++) add_term(sum, a.terms[t], c, i, a.batch.prime(i), log_n);

  EACH(e) sum[e] = Wide(p).canonical(sum[e]);
  if (a.invert) inverse_rows(sum, a.batch.prime(i), c.index, log_n);
  u64 *dst = a.dst[1].base ? a.dst[c.k & 1].row(c.k / 2, i, log_n) : a.dst[0].row(c.k, i, log_n);
  if (a.scatter) {
    u32 first = opaque(c.entry(0));
    EACH(e) dst[galois_source(a.scatter, first + 32 * e, log_n)] = sum[e];
  } else {
    dst += c.entry(0);
    EACH(e) dst[32 * e] = sum[e];
  }
}
