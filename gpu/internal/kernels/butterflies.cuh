// Up to three NTT stages on a thread's eight values.
//
// A transform takes two passes over a row seen as a matrix of 256 columns: one
// down the columns (columns.cuh) and one along the rows (rows.cuh). So even one
// polynomial spreads over the whole card, and each pass has a free end, where
// sampling, lifting and products are fused in.
#pragma once
#include "modular.cuh"

// `stages` is a set of distances, among 4, 2 and 1.
const u32 ALL_STAGES = 7;

// Where a thread's roots are: the stage at distance 4 uses roots[node], and the
// next two use 2 and 4 roots, `step` apart, from (2 or 4) * node - skew * (1 or 3).
struct Roots {
  u32 node, step = 1, skew = 0;

  template <int distance> INLINE u32 first() const { return 4 / distance * node - (4 / distance - 1) * skew; }
};

template <int distance, class F>
INLINE void forward_stage(const F &f, typename F::Value (&v)[8], const typename F::Root *roots, Roots at, u32 stages) {
  if (!(stages & distance)) return;
  if (stages < 2 * distance && f.forward_needs_tidy()) {
    EACH(e) if (!(e & distance)) v[e] = f.tidy(v[e]); // the products tidy the others
  }
  roots += at.first<distance>();
  EACH(e) if (!(e & distance)) f.forward(v[e], v[e + distance], load(roots + e / (2 * distance) * at.step));
}

template <int distance, class F>
INLINE void inverse_stage(const F &f, typename F::Value (&v)[8], const typename F::Root *roots, Roots at, u32 stages) {
  if (!(stages & distance)) return;
  roots += at.first<distance>();
  EACH(e) if (!(e & distance)) f.inverse(v[e], v[e + distance], load(roots + e / (2 * distance) * at.step));
}

template <class F> INLINE void forward_round(const F &f, typename F::Value (&v)[8], const Prime &p, Roots at, u32 stages) {
  auto roots = (const typename F::Root *)p.roots;
  forward_stage<4>(f, v, roots, at, stages);
  forward_stage<2>(f, v, roots, at, stages);
  forward_stage<1>(f, v, roots, at, stages);
}

template <class F> INLINE void inverse_round(const F &f, typename F::Value (&v)[8], const Prime &p, Roots at, u32 stages) {
  auto roots = (const typename F::Root *)p.inverse_roots;
  EACH(e) v[e] = f.tidy(v[e]);
  inverse_stage<1>(f, v, roots, at, stages);
  inverse_stage<2>(f, v, roots, at, stages);
  inverse_stage<4>(f, v, roots, at, stages);
}
