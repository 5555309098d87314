// The baby steps of a matrix product, and their products with the diagonals. The
// rotated ciphertexts never reach memory.
//
// A thread owns one entry of the result. It takes that through eight baby steps,
// parks them in shared memory, and adds their products to each giant step's sum.
// Whatever the rotation, a warp's 32 entries come from one aligned run of 32, which is
// four blocks of the cipher. So a warp draws the keys' uniform halves for eight digits
// at a time, across steps, and the kernel needs no block barrier.
#pragma once
#include "montgomery.cuh"
#include "operand.cuh"

const u32 BABY_THREADS = 128;
const u64 NO_DIAGONAL = ~0ull;

struct BabyStep {
  View key;       // its first half; unset for the identity
  Operand second; // its second half
  u64 galois;
};

struct BabyStepsArgs {
  Batch batch;
  View dst;      // a pair per giant step
  View src;      // the ciphertext
  View extended; // a polynomial per digit; rows of the digit's own primes are unset
  View diagonals;
  const BabyStep *steps; // those with a uniform half come first
  const u64 *places;     // by giant and baby step: the diagonal's distance from the first, in words
  const u64 *digits;
  const Factor *raise, *restore; // P and 2^128, by prime
  u64 special, run;
  u32 step_count, giant_count, uniform_count, digit_count;
};

// The digits of all uniform halves are numbered in one sequence. This draws the warp's
// entries of the eight from n on, and requests those of the first halves.
INLINE void draw_digits(const BabyStepsArgs &a, u32 n, u32 j, u32 i, const Prime &p) {
  u32 mine = n + lane() / 4, b = mine / a.digit_count, d = mine - b * a.digit_count;
  __syncwarp();
  if (b < a.uniform_count) {
    const BabyStep &step = global(a.steps)[b];
    u32 block = galois_source(step.galois, j, a.batch.log_n) / 32 * 4 + lane() % 4;
    prefetch_l2(step.key.row(d, i, a.batch.log_n) + 8 * block);
    draw_uniform(warp(), step.second.stream, d, i, block, p.q, p.word.value);
  }
  __syncwarp();
}

INLINE ulonglong2 &parked(u32 e) { return ((ulonglong2 *)(shared + BABY_THREADS / 32 * SLAB_WORDS))[e * BABY_THREADS + threadIdx.x]; }

// Returns entry j of u_b over 2^64, canonical. own is the digit that has prime i.
INLINE ulonglong2 baby_step(const BabyStepsArgs &a, u32 b, u32 j, u32 i, u32 own, const Prime &p, const Montgomery &m) {
  const BabyStep &step = global(a.steps)[b];
  u32 log_n = a.batch.log_n, source = galois_source(step.galois, j, log_n);
  u64 high[2] = {}, low[2] = {}, c0 = 0, c1 = 0, raise = __ldg(&a.raise[i].value);
  if (!(a.special >> i & 1)) c0 = a.src.row(0, i, log_n)[source], c1 = a.src.row(1, i, log_n)[source];
  if (step.key.base) {
    const u64 *key = step.key.row(0, i, log_n) + source, *digit = a.extended.row(0, i, log_n) + source;
    u32 key_stride = opaque(step.key.stride << log_n), digit_stride = opaque(a.extended.stride << log_n);
    auto add_digits = [&](auto second) {
#pragma unroll 1
      for (u32 d = 0; d < a.digit_count; d++, key += key_stride, digit += digit_stride) {
        u64 y = d == own ? c1 : *digit, k0 = *key, k1 = second(d);
        accumulate(high[0], low[0], y, k0), accumulate(high[1], low[1], y, k1);
      }
    };
    if (b < a.uniform_count) {
      u32 drawn = opaque(warp() * SLAB_WORDS + padded<1 + 32>(source % 32));
      add_digits([&](u32 d) {
        u32 n = b * a.digit_count + d;
        if (n % 8 == 0) draw_digits(a, n, j, i, p);
        return shared[drawn + n % 8 * padded<1 + 32>(32)];
      });
    } else {
      add_digits([&](u32 d) { return step.second.stored.polys.row(d, i, log_n)[source]; });
    }
  } else {
    accumulate(high[1], low[1], c1, raise);
  }
  accumulate(high[0], low[0], c0, raise);
  if (a.digit_count > 7) { // up to eight products keep the high words below q
    for (u64 &word : high) word = Wide(p).canonical(reduce(word, p));
  }
  return {fold(m.reduce(high[0], low[0]), m.q), fold(m.reduce(high[1], low[1]), m.q)};
}

// Adds the products of count parked steps, from first on, to each giant step's sum.
INLINE void add_diagonal_products(const BabyStepsArgs &a, u32 first, u32 count, u32 j, u32 i, const Prime &p, const Montgomery &m) {
  u32 log_n = a.batch.log_n;
  const u64 *diagonals = a.diagonals.row(0, i, log_n) + (j & -a.run), *place = a.places + first;
  u64 *dst = a.dst.row(0, i, log_n) + j, stride = (u64)a.dst.stride << log_n;
  Wide f(p);
  Factor restore = load(a.restore + i);
#pragma unroll 1
  for (u32 g = 0; g < a.giant_count; g++, place += a.step_count, dst += 2 * stride) {
    u64 factor[8] = {}, high[2] = {}, low[2] = {}, before[2] = {};
    EACH(e) {
      u64 at = e < count ? __ldg(place + e) : NO_DIAGONAL;
      if (at != NO_DIAGONAL) factor[e] = diagonals[at];
    }
    if (first > 0) before[0] = dst[0], before[1] = dst[stride];
    EACH(e) {
      if (e >= count) break;
      ulonglong2 u = parked(e);
      accumulate(high[0], low[0], u.x, factor[e]), accumulate(high[1], low[1], u.y, factor[e]);
    }
#pragma unroll
    for (int half = 0; half < 2; half++) dst[half * stride] = f.canonical(f.scale(m.reduce(high[half], low[half]), restore, before[half]));
  }
}

KERNEL(baby_steps, BabyStepsArgs, BABY_THREADS, 6) {
  u32 i = a.batch.falling(), j = blockIdx.x * BABY_THREADS + threadIdx.x, own = 0;
  const Prime &p = a.batch.prime(i);
  Montgomery m(p.q);
  while (own < a.digit_count && !(__ldg(a.digits + own) >> i & 1)) own++;
  await_earlier_kernels();
#pragma unroll 1
  for (u32 first = 0; first < a.step_count; first += 8) {
    u32 count = a.step_count - first < 8 ? a.step_count - first : 8;
#pragma unroll 1
    for (u32 e = 0; e < count; e++) parked(e) = baby_step(a, first + e, j, i, own, p, m);
    add_diagonal_products(a, first, count, j, i, p, m);
  }
}

struct InterleaveArgs {
  Batch batch;
  View dst, src;
  u32 first, log_run;
};

KERNEL(interleave, InterleaveArgs, 256, 4) {
  Pair at(a.batch);
  u32 t = a.first + at.k;
  await_earlier_kernels();
  for (u32 j = at.entry; j < at.entry + 2; j++) {
    if ((j ^ t) % (1u << a.log_run) == 0) a.dst.row(t >> a.log_run, at.prime, at.log_n)[j] = a.src.row(at.k, at.prime, at.log_n)[j];
  }
}
