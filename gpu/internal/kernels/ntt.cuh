// Transforms with nothing fused in. The forward row pass is eval.cuh's.
#pragma once
#include "columns.cuh"
#include "rows.cuh"

struct PassArgs {
  Batch batch;
  View dst, src;
  const Factor *scale; // by prime; ntt_inverse_columns only
  u32 log_width;       // column passes only
  u32 halfway;         // 0 makes ntt_inverse_columns only scale
};

KERNEL(ntt_forward_columns, PassArgs, 256, 4) {
  await_earlier_kernels();
  u32 log_n = a.batch.log_n, i = a.batch.rising();
  Tile t(log_n, a.log_width);
  const u64 *src = a.src.row(t.k, i, log_n);
  u64 x[8];
  EACH(e) x[e] = src[t.entry(t.top, e)];
  Prime p = a.batch.prime(i);
  start_forward(a.dst.row(t.k, i, log_n), x, p, t);
}

KERNEL(ntt_inverse_rows, PassArgs, 128, 8) {
  await_earlier_kernels();
  u32 log_n = a.batch.log_n, i = a.batch.falling();
  Chunk c = Chunk::mine(a.batch);
  if (!c.exists(log_n)) return;
  const u64 *src = a.src.row(c.k, i, log_n) + c.entry(0);
  u64 x[8];
  EACH(e) x[e] = src[32 * e];
  Prime p = a.batch.prime(i);
  with_arithmetic(p, [&](auto f) {
    typename decltype(f)::Value v[8];
    EACH(e) v[e] = f.from(x[e]);
    inverse_rows(f, v, p, c.index, log_n);
    EACH(e) x[e] = f.raw(v[e]);
  });
  u64 *dst = a.dst.row(c.k, i, log_n) + c.entry(0);
  EACH(e) dst[32 * e] = x[e];
}

KERNEL(ntt_inverse_columns, PassArgs, 256, 4) {
  await_earlier_kernels();
  u32 log_n = a.batch.log_n, i = a.batch.rising();
  Tile t(log_n, a.log_width);
  Prime p = a.batch.prime(i);
  u64 y[8];
  finish_inverse(y, a.src.row(t.k, i, log_n), a.halfway, load(a.scale + i), p, t);
  u64 *dst = a.dst.row(t.k, i, log_n);
  EACH(e) dst[t.entry(t.top, e)] = y[e];
}
