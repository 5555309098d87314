// The column pass: the log N - 8 stages that join entries of different chunks.
//
// A block owns a tile: 2,048 entries that make whole columns, numbered row by row.
// Its stages join the top bits of that number, whatever the degree. So all places
// in shared memory are constants, and a smaller degree only stops earlier.
//
// Where that makes too few blocks for the card, a block of 128 threads takes half as many
// columns. In shared memory, it acts as the even threads of a whole one.
#pragma once
#include "butterflies.cuh"
#include "view.cuh"

// In a round, a thread holds the eight entries that differ in bits level to level + 2.
const u32 FIRST = 8, SECOND = 5, THIRD = 3;
// Shared memory holds the tile with its padding, and then the roots.
const u32 TILE_WORDS = 2304;

INLINE u32 halved() { return blockDim.x == 128; }

// A block's columns of polynomial k, when 2^log_blocks blocks share that.
struct Columns {
  u32 log_n, k, stages, log_width, first_column;

  INLINE Columns(u32 log_n, u32 log_blocks)
      : log_n(log_n), k(blockIdx.x >> log_blocks), stages(log_n - 8), log_width(8 - log_blocks), first_column(low(blockIdx.x, log_blocks) << log_width) {}

  static INLINE u32 low(u32 x, u32 bits) { return x & ((1u << bits) - 1); }
  // How far into the row the block's entry u is from its entry 0.
  INLINE u32 spread(u32 u) const { return u >> log_width << 8 | low(u, log_width); }

  // Calls visit on eight entries of a row: the block's entry u, and those that are a sum of steps further on.
  template <class T, class Visit> INLINE void visit_eight(T *row, u32 u, const u32 (&steps)[3], Visit visit) const {
    row += first_column + spread(u);
    EACH(e) visit(e, row[(e & 1 ? steps[0] : 0) + (e & 2 ? steps[1] : 0) + (e & 4 ? steps[2] : 0)]);
  }
};

// A thread's place in a launch. Below log N 11, a tile is a whole row, and a block
// has fewer threads.
struct Tile : Columns {
  INLINE explicit Tile(u32 log_n) : Columns(log_n, log_n > 10 ? log_n - 11 + halved() : 0) {}

  static INLINE u32 first(u32 level, u32 thread) { return thread >> level << (level + 3) | low(thread, level); }

  // Calls visit on each of the thread's entries of a row: those of the first round,
  // or halfway through a transform, those of the last.
  template <class T, class Visit> INLINE void each(T *row, bool halfway, Visit visit) const {
    u32 level = !halfway || stages <= 3 ? FIRST : stages <= 6 ? SECOND : THIRD, steps[3];
    UNROLLED(bit, 3) steps[bit] = opaque(level == FIRST ? 1u << (log_n - 3 + bit) : spread(1u << (level - halved() + bit)));
    visit_eight(row, first(level - halved(), threadIdx.x), steps, visit);
  }
  template <class T> INLINE void load(T (&x)[8], const T *row, bool halfway) const {
    each(row, halfway, [&](int e, T entry) { x[e] = entry; });
  }
  INLINE void store(u64 *row, const u64 (&x)[8], bool halfway) const {
    each(row, halfway, [&](int e, u64 &entry) { entry = x[e]; });
  }
};

template <u32 level> INLINE u64 &tile_slot(int e) {
  auto padded = [](u32 u) { return u + u / 64 * 8; }; // against bank conflicts in the third round
  return shared[padded(Tile::first(level, threadIdx.x << halved())) + padded(e << level)];
}

// One barrier is enough: a thread writes only the slots that it last read. The
// second and third rounds give a warp the same entries.
template <u32 from, u32 to, class F> INLINE void redeal_tile(typename F::Value (&v)[8]) {
  EACH(e) tile_slot<from>(e) = F::raw(v[e]);
  if (from == FIRST || to == FIRST)
    __syncthreads();
  else
    __syncwarp();
  EACH(e) v[e] = F::from_raw(tile_slot<to>(e));
}

// Each thread fetches one root early, and the pass shares them through shared
// memory, so no stage waits for its own.
INLINE Factor column_root(const Batch &b, u32 i, bool inverse) { return load(&b.primes[i].column_roots[inverse][threadIdx.x]); }

INLINE Factor *shared_roots(bool inverse) { return (Factor *)(shared + TILE_WORDS) + 256 * inverse; }
INLINE void share_root(Factor root, bool inverse) { shared_roots(inverse)[threadIdx.x] = root; }

template <u32 level, class F> INLINE Roots<F> tile_roots(bool inverse) {
  return Roots<F>([&](int n) { return F::root(shared_roots(inverse)[heap_index((256 + (threadIdx.x << halved())) >> level, n)]); });
}

// The rounds of a forward column pass after the first.
template <class F> INLINE void continue_forward(u64 (&x)[8], const F &f, typename F::Value (&v)[8], const Tile &t) {
  if (t.stages > 3) {
    redeal_tile<FIRST, SECOND, F>(v);
    forward_round<4>(f, v, tile_roots<SECOND, F>(false), t.stages - 3);
  }
  if (t.stages > 6) {
    redeal_tile<SECOND, THIRD, F>(v);
    forward_round<2>(f, v, tile_roots<THIRD, F>(false), t.stages - 6);
  }
  EACH(e) x[e] = f.raw(v[e]);
}

// Takes coefficients below 4q to what the forward row pass starts from.
template <bool hinted = true> INLINE void start_forward(u64 (&x)[8], const Prime &p, const Tile &t) {
  __syncthreads(); // for the roots
  with_arithmetic(p, [&](auto f) {
    typedef decltype(f) F;
    if constexpr (F::is_wide && !hinted) f.drop_hints();
    typename F::Value v[8];
    EACH(e) v[e] = f.from(x[e]);
    if (t.stages > 0) forward_round<4>(f, v, tile_roots<FIRST, F>(false), t.stages);
    continue_forward(x, f, v, t);
  });
}

// Small noise has so few values that its first two stages need no multiplication. With their roots w1, w2 and w3, a
// table has each value's centred products with w1, w2, w2 w1, w3 and -w3 w1, as raw values of the prime's arithmetic.
const int MAX_SMALL = 21, SMALL_VALUES = 2 * MAX_SMALL + 1;
INLINE u64 *shared_products() { return (u64 *)shared_roots(true) + 256; }

// start_forward for a pass of at least three stages, and coefficients small(e) within MAX_SMALL.
template <class Small> INLINE void start_small(u64 (&x)[8], Small small, const Prime &p, const Tile &t) {
  __syncthreads(); // for the roots and the products
  with_arithmetic(p, [&](auto f) {
    typedef decltype(f) F;
    typename F::Value v[8];
    auto product = [&](int root, int e) { return F::from_raw(shared_products()[root * SMALL_VALUES + MAX_SMALL + small(e)]); };
    UNROLLED(e, 2) {
      auto first = F::is_wide ? f.from(2 * p.q + small(e)) : f.from(MAX_SMALL + small(e)) - MAX_SMALL;
      UNROLLED(half, 2) {
        auto even = half ? first - product(0, e + 4) : first + product(0, e + 4);
        auto odd = product(1 + 2 * half, e + 2) + product(2 + 2 * half, e + 6);
        v[4 * half + e] = even + odd, v[4 * half + e + 2] = even - odd;
      }
    }
    Roots<F> roots = tile_roots<FIRST, F>(false);
    UNROLLED(n, 4) f.forward(v[2 * n], v[2 * n + 1], roots.w[4 + n]);
    continue_forward(x, f, v, t);
  });
}

// Takes what the inverse row pass left, or coefficients if not halfway, to
// canonical coefficients times a factor. The transform itself multiplies by N.
INLINE void finish_inverse(u64 (&y)[8], bool halfway, Factor factor, const Prime &p, const Tile &t) {
  __syncthreads(); // for the roots
  with_arithmetic(p, [&](auto f) {
    typedef decltype(f) F;
    typename F::Value v[8];
    u32 stages = halfway ? t.stages : 0;
    EACH(e) v[e] = halfway ? f.from_raw(y[e]) : f.from(y[e]);
    if (stages > 6) {
      inverse_round<2>(f, v, tile_roots<THIRD, F>(true), stages - 6);
      redeal_tile<THIRD, SECOND, F>(v);
    }
    if (stages > 3) {
      inverse_round<4>(f, v, tile_roots<SECOND, F>(true), stages - 3);
      redeal_tile<SECOND, FIRST, F>(v);
    }
    if (stages > 0) inverse_round<4>(f, v, tile_roots<FIRST, F>(true), stages);
    EACH(e) y[e] = f.canonical(f.scale(v[e], factor));
  });
}
