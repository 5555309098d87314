// A signed sum of stored polynomials and at most one product: all parties' shares, or c0 + c1 s.
// eval.cuh could do it, but has more arguments and fewer loads in flight.
#pragma once
#include "fine.cuh"
#include "summands.cuh"

// Few summands take fewer bytes of arguments, and so less time to launch.
template <int most> struct SumOf {
  Batch batch;
  View dst;
  unsigned short count;
  unsigned short streamed; // the L2 cache should keep the result rather than the summands
  u32 negate;              // a bit per summand
  View second; // if set, the batch goes on with this, and with the next count summands
  View factors[2];
  View summands[most];
};

typedef SumOf<6> FewArgs;
typedef SumOf<32> SumArgs;

// Sets total to canonical sums. read(x, view) gets the thread's n entries of a view.
template <int in_flight, int n, class Args, class Read> INLINE void add_up(u64 (&total)[n], const Args &a, u32 skipped, const Wide &f, Read read) {
  if (a.factors[0].base) {
    u64 x[n], y[n];
    read(x, a.factors[0]), read(y, a.factors[1]);
    if (a.count) read(total, a.summands[0]);
    UNROLLED(e, n) total[e] = f.multiply(x[e], y[e]) + (a.negate & 1 ? f.q - total[e] : total[e]);
  }
  u32 done = a.factors[0].base && a.count;
  add_summands<in_flight>(total, a.count - done, a.negate >> done, f, [&](u64(&x)[n], u32 s) { read(x, a.summands[skipped + done + s]); });
  UNROLLED(e, n) total[e] = f.canonical(total[e]);
}

template <int in_flight, class Args> INLINE void sum_pairs(const Args &a) {
  Pair at(a.batch);
  Wide f(a.batch.prime(at.prime));
  await_earlier_kernels();
  bool second = a.second.base && at.k >= a.dst.count;
  if (second) at.k -= a.dst.count;
  u64 total[2] = {};
  add_up<in_flight>(total, a, second ? a.count : 0, f, [&](u64(&x)[2], const View &v) {
    ulonglong2 pair = a.streamed ? load_last(&at.in(v, at.k)) : at.in(v, at.k);
    x[0] = pair.x, x[1] = pair.y;
  });
  at.in(second ? a.second : a.dst, at.k) = {total[0], total[1]};
}

KERNEL(sum_few, FewArgs, 256, 8) { sum_pairs<3>(a); }
KERNEL(sum, SumArgs, 128, 5) { sum_pairs<16>(a); }

// The same, going on with the inverse row pass, for a lift of the result.
KERNEL(sum_inverse_rows, SumArgs, 128, 4) {
  u32 log_n = a.batch.log_n, i = a.batch.falling();
  Chunk c = Chunk::mine(a.batch);
  Prime p = a.batch.prime(i);
  await_earlier_kernels();
  if (!c.exists(log_n)) return;
  u64 total[8] = {};
  add_up<6>(total, a, 0, Wide(p), [&](u64(&x)[8], const View &v) {
    const u64 *row = v.row(c.k, i, log_n) + c.entry(0);
    EACH(e) x[e] = row[32 * e];
  });
  inverse_rows(total, p, c.index, log_n);
  u64 *dst = a.dst.row(c.k, i, log_n) + c.entry(0);
  EACH(e) dst[32 * e] = total[e];
}

template <int in_flight, class Args> INLINE void sum_inverse_finely(const Args &a) {
  FineChunk c(a.batch);
  Prime p = a.batch.prime(c.i);
  with_arithmetic(p, [&](auto f) {
    auto roots = c.roots<decltype(f)>(p, true); // They arrive beside the summands.
    await_earlier_kernels();
    u64 total[2] = {};
    add_up<in_flight>(total, a, 0, Wide(p), [&](u64(&x)[2], const View &v) {
      ulonglong2 pair = c.neighbours(v);
      x[0] = pair.x, x[1] = pair.y;
    });
    c.invert(f, total, roots, a.dst);
  });
}

KERNEL(sum_few_inverse_fine, FewArgs, 128, 6) { sum_inverse_finely<4>(a); }
KERNEL(sum_inverse_fine, SumArgs, 128, 4) { sum_inverse_finely<17>(a); }
