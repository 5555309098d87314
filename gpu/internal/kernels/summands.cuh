// Sums of stored rows. Only the time of the loads counts, so several are in flight at once.
#pragma once
#include "modular.cuh"

// Adds count canonical summands to total, which stays below 4q. read(x, s) gets the thread's
// n entries of summand s, and negate has a bit for each.
template <int in_flight, int n, class Read> INLINE void add_summands(u64 (&total)[n], u32 count, u32 negate, const Wide &f, Read read) {
#pragma unroll 1
  for (u32 first = 0; first < count; first += in_flight) {
    u64 x[in_flight][n];
    UNROLLED(s, in_flight) if (first + s < count) read(x[s], first + s);
    UNROLLED(s, in_flight) {
      if (first + s >= count) break;
      if (s > 0 && s % 4 == 0) UNROLLED(e, n) total[e] = fold(total[e], f.q4);
      if (negate >> (first + s) & 1) UNROLLED(e, n) x[s][e] = f.q - x[s][e];
      UNROLLED(e, n) total[e] += x[s][e];
    }
    UNROLLED(e, n) total[e] = fold(total[e], f.q4);
  }
}
