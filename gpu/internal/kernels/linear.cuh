// The baby steps of a matrix product, and their products with the diagonals. The
// rotated ciphertexts never reach memory.
//
// A thread owns one entry of the result, and takes it through all steps. Whatever
// the rotation, a warp's 32 entries come from one aligned run of 32. That is four
// blocks of the cipher, so a warp draws a key's uniform half for eight digits at a
// time, across steps, and needs no block barrier.
#pragma once
#include "operand.cuh"

const u32 MAX_GIANTS = 4;  // in one launch: each takes eight registers
const u32 DIGIT_GROUP = 5; // digits whose loads are in flight together

struct BabyStep {
  View key;       // its first half; unset for the identity
  Operand second; // its second half
  int diagonals[MAX_GIANTS];
  u64 galois;
};

struct BabyStepsArgs {
  Batch batch;
  View dst;      // a pair per giant step
  View src;      // the ciphertext
  View extended; // a polynomial per digit; rows of the digit's own primes are unset
  View diagonals;
  const BabyStep *steps; // those with a uniform half come first
  const u64 *digits;
  const Factor *raise; // P, by prime
  u64 special;
  u32 step_count, giant_count, uniform_count, digit_count;
  u64 log_run;
};

// A sum of up to 64 products of canonical residues.
struct LongSum {
  u64 high = 0, low = 0;

  INLINE void add(u64 x, u64 y) { accumulate(high, low, x, y); }
  INLINE u64 canonical(const Prime &p) const { return Wide(p).canonical(reduce(high, low, p)); }
};

// The digits of all uniform halves are numbered in one sequence, and pass through
// two slabs of the warp in turn.
struct DrawnDigits {
  u32 count = 0;

  static INLINE u32 slab(u32 n) { return 2 * warp() + n / 8 % 2; }
  static INLINE u64 entry(u32 n, u32 source) { return shared[slab(n) * SLAB_WORDS + padded<1 + 32>(n % 8 * 32 + source % 32)]; }

  INLINE void draw_until(u32 end, const BabyStepsArgs &a, u32 j, u32 i, const Prime &p) {
    if (count >= end) return;
    u32 n = count + lane() / 4, b = n / a.digit_count;
    __syncwarp();
    if (b < a.uniform_count) {
      const BabyStep &step = global(a.steps)[b];
      u32 block = galois_source(step.galois, j, a.batch.log_n) / 32 * 4 + lane() % 4;
      draw_uniform(slab(count), step.second.stream, n - b * a.digit_count, i, block, p.q, p.word.value);
    }
    __syncwarp();
    count += 8;
  }
};

KERNEL(baby_steps, BabyStepsArgs, 128, 4) {
  u32 log_n = a.batch.log_n, i = a.batch.falling(), j = blockIdx.x * blockDim.x + threadIdx.x, own = 0;
  const Prime &p = a.batch.prime(i);
  bool special = a.special >> i & 1;
  while (own < a.digit_count && !(__ldg(a.digits + own) >> i & 1)) own++;
  u64 raise = load(a.raise + i).value;
  u32 in_run = (1u << a.log_run) - 1;
  const u64 *c0 = a.src.row(0, i, log_n), *c1 = a.src.row(1, i, log_n), *extended = a.extended.row(0, i, log_n);
  const u64 *diagonals = a.diagonals.row(0, i, log_n) + (j & ~in_run);
  LongSum sums[MAX_GIANTS][2];
  DrawnDigits drawn;
  await_earlier_kernels();
#pragma unroll 1
  for (u32 b = 0; b < a.step_count; b++) {
    const BabyStep &step = global(a.steps)[b];
    u32 source = galois_source(step.galois, j, log_n);
    bool uniform = b < a.uniform_count;
    u64 factors[MAX_GIANTS], first = special ? 0 : c0[source];
#pragma unroll
    for (u32 g = 0; g < MAX_GIANTS; g++) {
      int t = step.diagonals[g];
      factors[g] = t < 0 ? 0 : diagonals[((u64)((t >> a.log_run) * a.diagonals.stride) << log_n) + (t & in_run)];
    }

    LongSum u[2];
    if (step.key.base) {
      const View &stored = uniform ? step.key : step.second.stored.polys;
      const u64 *key0 = step.key.row(0, i, log_n) + source, *key1 = stored.row(0, i, log_n) + source, *digit = extended + source;
      u32 stride0 = step.key.stride << log_n, stride1 = stored.stride << log_n, stride = a.extended.stride << log_n;
#pragma unroll 1
      for (u32 d = 0; d < a.digit_count; d += DIGIT_GROUP) {
        u32 count = a.digit_count - d < DIGIT_GROUP ? a.digit_count - d : DIGIT_GROUP, n = b * a.digit_count + d;
        if (uniform) drawn.draw_until(n + count, a, j, i, p);
        u64 y[DIGIT_GROUP], k0[DIGIT_GROUP], k1[DIGIT_GROUP];
#pragma unroll
        for (u32 e = 0; e < DIGIT_GROUP; e++, key0 += stride0, key1 += stride1, digit += stride) {
          if (e >= count) break;
          y[e] = *(d + e == own ? c1 + source : digit), k0[e] = *key0;
          k1[e] = uniform ? DrawnDigits::entry(n + e, source) : *key1;
        }
#pragma unroll
        for (u32 e = 0; e < DIGIT_GROUP; e++) {
          if (e >= count) break;
          u[0].add(y[e], k0[e]), u[1].add(y[e], k1[e]);
        }
      }
    } else if (!special) {
      u[1].add(c1[j], raise);
    }
    u[0].add(first, raise);

    u64 rotated[2] = {u[0].canonical(p), u[1].canonical(p)};
#pragma unroll
    for (u32 g = 0; g < MAX_GIANTS; g++) {
      if (g >= a.giant_count) break;
      sums[g][0].add(rotated[0], factors[g]), sums[g][1].add(rotated[1], factors[g]);
    }
  }
#pragma unroll
  for (u32 k = 0; k < 2 * MAX_GIANTS; k++) {
    if (k / 2 >= a.giant_count) break;
    a.dst.row(k, i, log_n)[j] = sums[k / 2][k % 2].canonical(p);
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
