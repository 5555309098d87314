// Up to three NTT stages on a thread's eight values.
//
// A transform takes two passes over a row seen as a matrix of 256 columns: one
// down the columns (columns.cuh) and one along the rows (rows.cuh). So even one
// polynomial spreads over the whole card, and each pass has a free end, where
// sampling, lifting and products are fused in.
#pragma once
#include "modular.cuh"

// A round's stages, at distances 4, 2 and 1, use the roots w[1], w[2..3] and w[4..7].
template <class F> struct Roots {
  typename F::Root w[8];

  template <class Get> INLINE explicit Roots(Get get) {
    EACH(n) if (n > 0) w[n] = get(n);
  }
};

// Where w[n] is in a table in heap order, if w[1] is at node.
INLINE u32 heap_index(u32 node, int n) { return n < 2 ? node : n < 4 ? 2 * node + (n - 2) : 4 * node + (n - 4); }

// Does the first `stages` stages from distance `widest` down.
template <int widest, class F> INLINE void forward_round(const F &f, typename F::Value (&v)[8], const Roots<F> &roots, u32 stages = 3) {
#pragma unroll
  for (int distance = widest, stage = 0; distance > 0; distance /= 2, stage++) {
    if (stage > 0 && stage >= stages) return;
    if (stage == 0 ? f.tidying != NEVER : F::is_wide && f.tidying == EACH_STAGE) {
      EACH(e) if (!(e & distance)) v[e] = f.tidy(v[e]); // the products reduce the others
    }
    EACH(e) if (!(e & distance)) f.forward(v[e], v[e + distance], roots.w[(8 + e) / (2 * distance)]);
  }
}

// Undoes forward_round, but for a factor of 2 per stage.
template <int widest, class F> INLINE void inverse_round(const F &f, typename F::Value (&v)[8], const Roots<F> &roots, u32 stages = 3) {
  EACH(e) v[e] = f.before_inverse(v[e]);
#pragma unroll
  for (int distance = 1, stage = widest / 2; distance <= widest; distance *= 2, stage--) {
    if (stage > 0 && stage >= stages) continue;
    EACH(e) if (!(e & distance)) f.inverse(v[e], v[e + distance], roots.w[(8 + e) / (2 * distance)]);
  }
}
