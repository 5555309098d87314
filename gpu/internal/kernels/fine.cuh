// A pass of a transform for launches that leave most of the card idle. Their time is that of one thread's
// instructions, so here a group of 128 threads shares 256 entries, with one butterfly each in a stage. They trade
// their entries through shared memory after every stage, which would slow a large launch.
#pragma once
#include "rows.cuh"

INLINE u32 member() { return threadIdx.x % 128; }

// The first of the thread's two entries in a stage. The other is 128 >> stage further on.
INLINE u32 first_in_stage(u32 stage) { return member() + (member() & -(128 >> stage)); }

// A thread's roots. get(stage, n) returns that of the stage's butterflies number n.
template <class F> struct FineRoots {
  typename F::Root w[8];

  template <class Get> INLINE FineRoots(u32 stages, Get get) { EACH(stage) if (stage < stages) w[stage] = get(stage, member() >> (7 - stage)); }
};

template <class F> INLINE FineRoots<F> fine_roots(const RowRoots<F> &roots) {
  return FineRoots<F>(8, [&](int stage, u32 n) {
    u32 per_lane = stage > 5 ? 1 << (stage - 5) : 1;
    return load(roots.table + ((1 << stage) + n % per_lane * 32 + n / per_lane));
  });
}

// A thread writes only the words of room that it last read, so one barrier is enough.
template <class F> INLINE void trade(typename F::Value (&v)[2], u64 *room, u32 from, u32 to) {
  UNROLLED(e, 2) room[first_in_stage(from) + e * (128 >> from)] = F::raw(v[e]);
  if (from < 2 || to < 2)
    sync_group();
  else
    __syncwarp();
  UNROLLED(e, 2) v[e] = F::from_raw(room[first_in_stage(to) + e * (128 >> to)]);
}

// Takes the entries of stage 0 to those of the last stage.
template <class F> INLINE void forward_finely(const F &f, typename F::Value (&v)[2], const FineRoots<F> &roots, u32 stages, u64 *room) {
  EACH(stage) if (stage < stages) {
    if (stage > 0) trade<F>(v, room, stage - 1, stage);
    if (f.tidying != NEVER) v[0] = f.tidy(v[0]);
    f.forward(v[0], v[1], roots.w[stage]);
  }
}

// Undoes forward_finely, but for a factor of 2 per stage.
template <class F> INLINE void inverse_finely(const F &f, typename F::Value (&v)[2], const FineRoots<F> &roots, u32 stages, u64 *room) {
  UNROLLED(e, 2) v[e] = f.before_inverse(v[e]);
#pragma unroll
  for (int stage = 7; stage >= 0; stage--) {
    if (stage >= stages) continue;
    f.inverse(v[0], v[1], roots.w[stage]);
    v[0] = f.before_inverse(v[0]);
    if (stage > 0) trade<F>(v, room, stage, stage - 1);
  }
}

// A block's place in a fine row pass: it has one chunk, and its first group transforms that.
struct FineChunk : Chunk {
  u32 log_n, i;

  INLINE explicit FineChunk(const Batch &b) : Chunk(of(b, blockIdx.x)), log_n(b.log_n), i(b.falling()) {}
  INLINE u64 *in(const View &v) const { return v.row(k, i, log_n) + index * 256; }
  // The entries of the last stage, which are neighbours.
  INLINE ulonglong2 &neighbours(const View &v) const { return ((ulonglong2 *)in(v))[member()]; }
  template <class F> INLINE FineRoots<F> roots(const Prime &p, bool inverse) const { return fine_roots(RowRoots<F>(p, inverse, index, log_n)); }

  // Takes canonical neighbours to what the inverse column pass starts from, and stores that.
  template <class F> INLINE void invert(const F &f, const u64 (&x)[2], const FineRoots<F> &roots, const View &dst) const {
    typename F::Value v[2] = {f.from(x[0]), f.from(x[1])};
    inverse_finely(f, v, roots, 8, shared);
    UNROLLED(e, 2) in(dst)[member() + 128 * e] = F::raw(v[e]);
  }
};
