// A signed sum of stored polynomials and at most one product: all parties' shares,
// or c0 + c1 s. eval.cuh could do it, but takes its terms one after another, and
// here only the time of the loads counts. So several are in flight at once.
#pragma once
#include "rows.cuh"

const u32 MAX_SUMMANDS = 17;

struct SumArgs {
  Batch batch;
  View dst;
  u32 count;
  u32 negate; // a bit per summand
  View factors[2];
  View summands[MAX_SUMMANDS];
  View second; // if set, the batch goes on with this, and with the next count summands
};

// Sets total to canonical sums. read(x, view) gets the thread's n entries of a view.
template <int n, class Read> INLINE void add_up(u64 (&total)[n], const SumArgs &a, u32 skipped, const Wide &f, Read read) {
  u64 x[4][n] = {}, y[n];
  bool product = a.factors[0].base;
  if (product) read(total, a.factors[0]), read(y, a.factors[1]);
#pragma unroll 1
  for (u32 first = 0; first == 0 || first < a.count; first += 4) {
#pragma unroll
    for (u32 s = 0; s < 4; s++) {
      if (first + s < a.count) read(x[s], a.summands[skipped + first + s]);
    }
    if (product && first == 0) {
#pragma unroll
      for (int e = 0; e < n; e++) total[e] = f.multiply(total[e], y[e]);
    }
#pragma unroll
    for (u32 s = 0; s < 4; s++) {
      if (first + s >= a.count) break;
      bool negate = a.negate >> (first + s) & 1;
#pragma unroll
      for (int e = 0; e < n; e++) total[e] += negate ? f.q - x[s][e] : x[s][e];
    }
#pragma unroll
    for (int e = 0; e < n; e++) total[e] = fold(total[e], f.q4);
  }
#pragma unroll
  for (int e = 0; e < n; e++) total[e] = f.canonical(total[e]);
}

KERNEL(sum, SumArgs, 256, 5) {
  Pair at(a.batch);
  Wide f(a.batch.prime(at.prime));
  await_earlier_kernels();
  bool second = a.second.base && at.k >= a.dst.count;
  if (second) at.k -= a.dst.count;
  u64 total[2] = {};
  add_up(total, a, second ? a.count : 0, f, [&](u64(&x)[2], const View &v) {
    ulonglong2 pair = at.in(v, at.k);
    x[0] = pair.x, x[1] = pair.y;
  });
  at.in(second ? a.second : a.dst, at.k) = {total[0], total[1]};
}

// The same, going on with the inverse row pass, for a lift of the result.
KERNEL(sum_inverse_rows, SumArgs, 128, 4) {
  u32 log_n = a.batch.log_n, i = a.batch.falling();
  Chunk c = Chunk::mine(a.batch);
  Prime p = a.batch.prime(i);
  await_earlier_kernels();
  if (!c.exists(log_n)) return;
  u64 total[8] = {};
  add_up(total, a, 0, Wide(p), [&](u64(&x)[8], const View &v) {
    const u64 *row = v.row(c.k, i, log_n) + c.entry(0);
    EACH(e) x[e] = row[32 * e];
  });
  inverse_rows(total, p, c.index, log_n);
  u64 *dst = a.dst.row(c.k, i, log_n) + c.entry(0);
  EACH(e) dst[32 * e] = total[e];
}
