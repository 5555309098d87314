// Transforms with nothing fused in.
#pragma once
#include "fine.cuh"
#include "integers.cuh"

struct PassArgs {
  Batch batch;
  View dst, src;
  // For ntt_inverse_columns, which only scales if src is not halfway.
  const Factor *scale; // by prime
  u64 halfway;
  Integers noise; // if it has a scale, this is added to the result
};

KERNEL(ntt_forward_columns, PassArgs, 256, 4) {
  u32 i = a.batch.rising();
  Tile t(a.batch.log_n);
  Prime p = a.batch.prime(i);
  Factor root = column_root(a.batch, i, false);
  const u64 *src = a.src.row(t.k, i, t.log_n);
  await_earlier_kernels();
  u64 x[8];
  t.load(x, src, false);
  share_root(root, false);
  start_forward<false>(x, p, t); // Memory bounds this kernel, which at log N 16 is a seventh slower with the hints.
  t.store(a.dst.row(t.k, i, t.log_n), x, true);
}

KERNEL(ntt_forward_rows, PassArgs, 128, 7) {
  u32 log_n = a.batch.log_n, i = a.batch.falling();
  Chunk c = Chunk::mine(a.batch);
  Prime p = a.batch.prime(i);
  const u64 *src = a.src.row(c.k, i, log_n) + c.entry(0);
  await_earlier_kernels();
  if (!c.exists(log_n)) return;
  u64 x[8];
  EACH(e) x[e] = src[32 * e];
  forward_rows(x, p, c.index, log_n);
  redeal<1, 32, Wide>(x);
  u64 *dst = a.dst.row(c.k, i, log_n) + c.entry(0);
  EACH(e) dst[32 * e] = fold(x[e], p.q);
}

KERNEL(ntt_forward_rows_fine, PassArgs, 128, 8) {
  FineChunk c(a.batch);
  Prime p = a.batch.prime(c.i);
  const u64 *src = c.in(a.src) + member();
  await_earlier_kernels();
  u64 x[2] = {src[0], src[128]};
  with_arithmetic(p, [&](auto f) {
    typedef decltype(f) F;
    typename F::Value v[2] = {f.from_raw(x[0]), f.from_raw(x[1])};
    forward_finely(f, v, c.roots<F>(p, false), 8, shared);
    c.neighbours(a.dst) = {f.canonical(f.settle(v[0])), f.canonical(f.settle(v[1]))};
  });
}

KERNEL(ntt_inverse_rows, PassArgs, 128, 8) {
  u32 log_n = a.batch.log_n, i = a.batch.falling();
  Chunk c = Chunk::mine(a.batch);
  Prime p = a.batch.prime(i);
  const u64 *src = a.src.row(c.k, i, log_n) + c.entry(0);
  await_earlier_kernels();
  if (!c.exists(log_n)) return;
  u64 x[8];
  EACH(e) x[e] = src[32 * e];
  inverse_rows(x, p, c.index, log_n);
  u64 *dst = a.dst.row(c.k, i, log_n) + c.entry(0);
  EACH(e) dst[32 * e] = x[e];
}

KERNEL(ntt_inverse_columns, PassArgs, 256, 4) {
  u32 i = a.batch.rising();
  Tile t(a.batch.log_n);
  Prime p = a.batch.prime(i);
  Factor root = column_root(a.batch, i, true), scale = load(a.scale + i);
  const u64 *src = a.src.row(t.k, i, t.log_n);
  await_earlier_kernels();
  u64 y[8];
  t.load(y, src, a.halfway);
  share_root(root, true);
  finish_inverse(y, a.halfway, scale, p, t);
  if (a.noise.scale) add_to_source(y, a.noise, i, p, t);
  t.store(a.dst.row(t.k, i, t.log_n), y, false);
}
