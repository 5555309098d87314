// The baby steps of a matrix product, and their products with the diagonals. The
// rotated ciphertexts never reach memory.
//
// A warp owns an aligned run of 64 of the result's entries, two for each lane. Whatever the
// rotation, they come from one such run, which is eight blocks of the cipher. So the warp draws
// four polynomials of the keys at a time, while their other factors are on their way from memory.
// It parks up to eight finished steps in shared memory, and then adds their products with the
// diagonals to each giant step's sum. The kernel needs no block barrier.
#pragma once
#include "montgomery.cuh"
#include "operand.cuh"

const u32 BABY_THREADS = 128, PARKED_STEPS = 8;
const u64 NO_DIAGONAL = ~0ull;

// A product that is neither KEYED nor LAST only fills up a batch of four.
enum ProductFlags : u32 {
  KEYED = 1,      // it is not the identity's
  FIRST_OF_STEP = 2,
  LAST_OF_STEP = 4,
  LAST_OF_GROUP = 8, // the steps that are parked after it meet the diagonals
  KEPT = 16,         // its batch has a place among the kept draws
};

// One digit of one baby step. The identity has just one product.
struct BabyProduct {
  View key;       // the digit's polynomial of the first half,
  Operand second; // and of the second
  u32 galois, inverse;
  u32 pair, digit;
  u32 flags, unused;
};

struct BabyStepsArgs {
  Batch batch;
  View dst;      // a pair per giant step
  View src;      // the ciphertexts
  View extended; // a polynomial per pair and digit; rows of the digit's own primes are unset
  View diagonals;
  const BabyProduct *products; // followed by 32 that are read, but not used
  const u64 *places; // by giant and baby step: the diagonal's distance from the first, in words
  const u64 *digits;
  const Factor *raise[2], *restore[2]; // by half and prime: P and -2^64 P; 2^128 and -2^64
  u64 special, run;
  u32 step_count, giant_count, digit_count;
  // Drawing takes longer than reading, and the two use different parts of the card. So a part of the draws can be kept
  // from one launch to the next: by warp, batch and product.
  u32 kept_batches;
  u64 *kept;
  u64 filled; // whether an earlier launch has written them
};

// Where the warp's run of a product's factors starts, and what its step needs in the end.
struct alignas(16) Whereabouts {
  const u64 *key, *digit, *body;
  unsigned short flags, source;
  u32 inverse;
};

// Sets x to a block of a key's second half, times -2^64 modulo the prime.
INLINE void raised_block(u64 (&x)[8], const Operand &o, u32 m, u32 i, u32 block, const Prime &p, u32 log_n) {
  if (o.uniform()) return draw_block<true>(x, warp(), o, m, i, block, p.q, p.word.value);
  load_neighbours(x, o.stored.polys.row(m, i, log_n) + 8 * block);
  Wide f(p);
  EACH(e) x[e] = f.q3 - f.scale(x[e], p.word);
}

struct BabyWarp {
  const BabyStepsArgs &a;
  u32 log_n, i, run, own = own_digit(a.digits, a.digit_count, i);
  Prime p;
  Montgomery m;
  u64 raise;
  u32 finished = 0, parked_count = 0;
  LongSum sums[2][2]; // by half and entry; the second half is times -2^64
  ulonglong2 body = {};
  ulonglong2 *kept = (ulonglong2 *)global(a.kept) + (u64)((blockIdx.y * gridDim.x + blockIdx.x) * (BABY_THREADS / 32) + warp()) * a.kept_batches * 128 + lane();
  Operand second = global(a.products)[lane() / 8].second; // of the lane's next product

  INLINE explicit BabyWarp(const BabyStepsArgs &a)
      : a(a), log_n(a.batch.log_n), i(a.batch.falling()), run(64 * (blockIdx.x * (BABY_THREADS / 32) + warp())), p(a.batch.prime(i)), m(p.q),
        raise(__ldg(&a.raise[0][i].value)) {}

  // The warps' slabs come first in shared memory.
  static INLINE u64 *room() { return shared + BABY_THREADS / 32 * SLAB_WORDS + warp() * (128 * PARKED_STEPS + 32 * sizeof(Whereabouts) / 8); }
  static INLINE u64 *parked(u32 step, u32 half) { return room() + 128 * step + 64 * half; }
  static INLINE Whereabouts &whereabouts(u32 n) { return ((Whereabouts *)parked(PARKED_STEPS, 0))[n]; }
  static INLINE ulonglong2 mine(const u64 *run) { return ((const ulonglong2 *)run)[lane()]; }
  INLINE bool special() const { return a.special >> i & 1; }

  INLINE Whereabouts locate(const BabyProduct &b) const {
    u32 source = galois_source(b.galois, run, log_n) & ~63;
    const u64 *body = a.src.row(2 * b.pair, i, log_n) + source;
    bool stored = !special() && (b.digit == own || !(b.flags & KEYED));
    const u64 *digit = stored ? body + ((u64)a.src.stride << log_n) : a.extended.row(b.pair * a.digit_count + b.digit, i, log_n) + source;
    return {b.key.row(0, i, log_n) + source, digit, body, (unsigned short)b.flags, (unsigned short)source, b.inverse};
  }

  // Takes four products from the given one on, and returns the flags of the last. Eight lanes draw for each.
  INLINE u32 add_batch(u32 first) {
    const BabyProduct *products = global(a.products) + first;
    __syncwarp();
    if (first % 32 == 0) whereabouts(lane()) = locate(products[lane()]), __syncwarp();
    const Whereabouts *four = &whereabouts(first % 32), &drawing = four[lane() / 8];
    ulonglong2 keys[4] = {}, digits[4];
    UNROLLED(n, 4) {
      if (four[n].flags & KEYED) keys[n] = load_last((const ulonglong2 *)global(four[n].key) + lane());
      digits[n] = mine(global(four[n].digit));
    }
    bool keeps = same_in_warp(four->flags) & KEPT;
    if (first % 32 < 28 && (&drawing)[4].flags & KEYED) prefetch_l2(global((&drawing)[4].key) + 8 * (lane() % 8));
    if (a.filled) prefetch_l2(kept + (keeps ? 128 : 0) + 3 * lane());
    ulonglong2 seconds[4];
    if (keeps && a.filled) {
      UNROLLED(n, 4) seconds[n] = load_last(kept + 32 * n);
    } else {
      u64 x[8];
      if (drawing.flags & KEYED) {
        raised_block(x, second, 0, i, drawing.source / 8 + lane() % 8, p, log_n);
      } else {
        u64 factor = drawing.flags & LAST_OF_STEP && !special() ? __ldg(&a.raise[1][i].value) : 0;
        EACH(e) x[e] = factor;
      }
      EACH(e) slot<1, 1 + 32>(warp(), e) = x[e];
      __syncwarp();
      UNROLLED(n, 4) {
        const u64 *drawn = &slab_entry(warp(), 2 * lane()) + padded<1 + 32>(64 * n);
        seconds[n] = {drawn[0], drawn[1]};
        if (keeps) kept[32 * n] = seconds[n];
      }
    }
    if (keeps) kept += 128;
    second = products[4 + lane() / 8].second;
    u32 flags;
    UNROLLED(n, 4) {
      flags = same_in_warp(four[n].flags);
      if (flags & FIRST_OF_STEP && !special()) body = mine(global(four[n].body));
      sums[0][0].add(digits[n].x, keys[n].x), sums[0][1].add(digits[n].y, keys[n].y);
      sums[1][0].add(digits[n].x, seconds[n].x), sums[1][1].add(digits[n].y, seconds[n].y);
      if (flags & LAST_OF_STEP) park(four[n]);
    }
    if (a.digit_count > 6 && m.q >> 56) { // each product adds less than q to a high word, and a parked step must stay below 7 * 2^61
      UNROLLED(half, 2) for (LongSum &s : sums[half]) s.shrink(m.q);
    }
    return flags;
  }

  // Ends a step, and moves its entries to their places in the result.
  INLINE void park(const Whereabouts &at) {
    if (!special()) {
      sums[0][0].add(body.x, raise), sums[0][1].add(body.y, raise);
    }
    u32 j = galois_source(at.inverse, at.source + 2 * lane(), log_n) % 64;
    UNROLLED(half, 2) UNROLLED(e, 2) parked(parked_count, half)[j ^ e] = sums[half][e].reduce(m), sums[half][e] = {};
    parked_count++;
  }

  INLINE void add_diagonal_products() {
    __syncwarp();
    u32 j = run + 2 * lane();
    const u64 *diagonals = a.diagonals.row(0, i, log_n), *place = a.places + finished;
    const u64 *even = diagonals + opaque(j & -(u32)a.run), *odd = diagonals + opaque((j + 1) & -(u32)a.run);
    u64 *dst = a.dst.row(0, i, log_n) + j, stride = (u64)a.dst.stride << log_n;
#pragma unroll 1
    for (u32 g = 0; g < a.giant_count; g++, place += a.step_count, dst += 2 * stride) {
      ulonglong2 factors[PARKED_STEPS] = {}, before[2] = {};
      UNROLLED(b, PARKED_STEPS) {
        u64 at = b < parked_count ? __ldg(place + b) : NO_DIAGONAL;
        if (at != NO_DIAGONAL) factors[b] = {even[at], odd[at]};
      }
      UNROLLED(half, 2) if (finished > 0) before[half] = *(ulonglong2 *)(dst + half * stride);
      LongSum totals[2][2];
      UNROLLED(b, PARKED_STEPS) {
        if (b == PARKED_STEPS / 2 && b >= parked_count) break;
        UNROLLED(half, 2) totals[half][0].add(mine(parked(b, half)).x, factors[b].x), totals[half][1].add(mine(parked(b, half)).y, factors[b].y);
      }
      Wide f(p);
      UNROLLED(half, 2) {
        Factor restore = load(a.restore[half] + i);
        auto total = [&](int e, u64 addend) { return f.canonical(f.scale(totals[half][e].reduce(m), restore, addend)); };
        *(ulonglong2 *)(dst + half * stride) = {total(0, before[half].x), total(1, before[half].y)};
      }
    }
    finished += parked_count, parked_count = 0;
  }
};

KERNEL(baby_steps, BabyStepsArgs, BABY_THREADS, 4) {
  BabyWarp w(a);
  await_earlier_kernels();
#pragma unroll 1
  for (u32 first = 0; w.finished < a.step_count; w.add_diagonal_products()) {
    UNROLLED(half, 2) UNROLLED(e, 2) w.sums[half][e] = {}; // which frees their registers in between
#pragma unroll 1
    for (u32 flags = 0; !(flags & LAST_OF_GROUP); first += 4) flags = w.add_batch(first);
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
