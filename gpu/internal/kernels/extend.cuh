// A large lift from several primes, as in a key switch. A block extends its tile to up to four target primes,
// parks the results in shared memory, and then takes them through the forward column pass one after another.
//
// The extension is a product of matrices of bytes, which the tensor cores take off the multiplier. A coefficient's
// row has the bytes of its residues. Byte b of a source meets the bytes of its weight times 2^8b modulo the target, so
// the eight sums of a target make a number of under 2^16 q. The weights are times 2^32, which a step of
// Montgomery's reduction divides away.
#pragma once
#include "columns.cuh"

const u32 MAX_EXTENDED = 24; // source primes

struct alignas(16) Target {
  u64 q, overflow;    // the latter's weight
  u32 inverse, prime; // -1 / q modulo 2^32
};

// The top 32 bits of a residue, shifted up so, times this fraction, are the residue over its prime in units of 2^-59.
struct alignas(16) SourceRow {
  const u64 *row; // in the host's table, the number of the prime
  u32 fraction, shift;
};

// Some of a digit's targets. Sources come in steps of four; those that fill up the last have no weight.
struct Targets {
  u64 digit;
  u32 count, sources;
  Target targets[4];
  SourceRow rows[MAX_EXTENDED];
  // By step and lane, four words for multiply_bytes: lane 4g + t has source t's weights for the bytes g % 2,
  // 2 + g % 2 and so on of target g / 2.
  ulonglong2 weights[MAX_EXTENDED / 4][2][32];
};

struct ExtendArgs {
  Batch batch;
  View dst, src;         // src is scaled
  const Targets *groups; // by digit and row of the grid
  u32 digit_count, repeat;
  u32 transform, width; // the most targets of a group
};

struct Extender {
  const ExtendArgs &a;
  Tile t;
  u32 zero = a.width >> 8;

  // The first target's entries wait in the tile. After its roots come those of the others, skewed against
  // bank conflicts, their primes, and as much of the group as its sources need.
  INLINE u64 *parked(u32 target) const { return target == 0 ? shared : (u64 *)shared_roots(true) + 8 * blockDim.x * (target - 1) + 4 * target; }
  INLINE Prime *primes() const { return (Prime *)parked(a.width); }
  INLINE Targets &group() const { return *(Targets *)(primes() + 4); }

  INLINE explicit Extender(const ExtendArgs &a) : a(a), t(a.batch.log_n) {
    const Targets &mine = global(a.groups)[wrap(t.k, a.digit_count) * gridDim.y + blockIdx.y];
    if (threadIdx.x == 0) group().digit = mine.digit, group().count = mine.count, group().sources = mine.sources;
    if (threadIdx.x < 4) group().targets[threadIdx.x] = mine.targets[threadIdx.x], primes()[threadIdx.x] = a.batch.prime(mine.targets[threadIdx.x].prime);
    if (u32 n = blockDim.x - 1 - threadIdx.x; n < MAX_EXTENDED) {
      SourceRow source = mine.rows[n];
      source.row = a.src.row(wrap(divide(t.k, a.repeat), a.src.count), (u64)source.row, t.log_n);
      group().rows[n] = source;
    }
    share_root(column_root(a.batch, mine.targets[0].prime, false), false);
#pragma unroll 1
    for (u32 n = threadIdx.x; n < (mine.sources + 3) / 4 * 64; n += blockDim.x) group().weights[0][0][n] = mine.weights[0][0][n];
  }

  // The overflows of entries j and j + 1 of the row, as backend.Lift defines them.
  INLINE void exact_overflows(u32 (&overflows)[2], u32 j) const {
    double sums[2] = {0.5, 0.5};
    const SourceRow *source = group().rows;
#pragma unroll 1
    for (u64 rest = group().digit; rest; rest &= rest - 1, source++) {
      const Prime &p = a.batch.prime(lowest(rest));
      UNROLLED(e, 2) sums[e] = group().sources == 1 ? source->row[j + e] > p.q / 2 : fma((double)source->row[j + e], p.inverse, sums[e]);
    }
    UNROLLED(e, 2) overflows[e] = sums[e];
  }

  // What a lane needs of one step.
  struct Step {
    SourceRow source;
    ulonglong2 weights[2];
  };
  INLINE Step step(int n) const { return {group().rows[4 * n + lane() % 4], {group().weights[n][0][lane()], group().weights[n][1][lane()]}}; }

  // Takes entries j and j + 1 of the row to the lane's target. y has them modulo its source of each step.
  template <int steps, class Get> INLINE ulonglong2 extend(const ulonglong2 (&y)[steps], u32 used, Get get, u32 j, const Target &target) const {
    u32 sums[4][2][2] = {}, fractions[2] = {1 << 24, 1 << 24}; // the four lanes make a half
    UNROLLED(n, steps) if (n < 2 || n < used) {
      Step s = get(n);
      // The xor with a zero keeps the assembler from moving these into their registers anew for each product.
      u32 rows[4] = {(u32)y[n].x ^ zero, (u32)y[n].y ^ zero, (u32)(y[n].x >> 32) ^ zero, (u32)(y[n].y >> 32) ^ zero};
      UNROLLED(e, 2) fractions[e] += __umulhi((e ? y[n].y : y[n].x) << s.source.shift >> 32, s.source.fraction);
      UNROLLED(half, 2) multiply_bytes(sums[2 * half], rows, s.weights[half].x), multiply_bytes(sums[2 * half + 1], rows, s.weights[half].y);
    }
    // The fractions are at most 3 units of 2^-27 too low each, so they leave the overflow open only near a whole number.
    UNROLLED(e, 2) fractions[e] = sum_of_four(fractions[e]);
    auto past_open = [&](int e) { return (fractions[e] + 3 * MAX_EXTENDED + 1) << 5; };
    u32 overflows[2] = {fractions[0] >> 27, fractions[1] >> 27};
    if (min(past_open(0), past_open(1)) < (3 * MAX_EXTENDED + 3) << 5) exact_overflows(overflows, j);
    u64 x[2];
    UNROLLED(e, 2) {
      auto two = [&](int n) { return sums[n][e][0] + (sums[n][e][1] << 8); };
      u64 low = multiply_halves(overflows[e], target.overflow, two(0)) + ((u64)two(1) << 16);
      u64 high = multiply_halves(overflows[e], target.overflow >> 32, two(2)) + ((u64)two(3) << 16);
      u32 m = (u32)low * target.inverse; // the low words of low and of m * q add up to 0 or 2^32
      x[e] = multiply_halves(m, target.q >> 32, high) + (low >> 32) + (__umulhi(m, target.q) + (m != 0));
    }
    return {x[0], x[1]};
  }

  // A warp takes the entries that its lanes begin the column pass with, 16 at a time. With few steps, their
  // constants stay in registers, and the residues are fetched two turns early.
  template <int steps> INLINE void extend_all() const {
    const int ahead = steps <= 2 ? 2 : 1;
    u32 used = (group().sources + 3) / 4, first = 32 * warp() + lane() / 4 * 2;
    u32 j = t.first_column + t.spread(first), half = opaque(t.spread(16)), eighth = opaque(1u << (t.log_n - 3));
    Target target = group().targets[lane() % 4];
    Step held[2] = {step(0), step(steps > 1)};
    auto get = [&](int n) { return steps <= 2 ? held[n % 2] : step(n); };
    ulonglong2 y[ahead][steps], *out = (ulonglong2 *)(parked(lane() % 4) + first);
    auto fetch = [&](ulonglong2(&y)[steps], u32 at) {
      UNROLLED(n, steps) if (n < 2 || n < used) y[n] = *(const ulonglong2 *)(global(get(n).source.row) + at);
    };
    UNROLLED(n, ahead) fetch(y[n], j + n * half);
    bool wanted = lane() % 4 < a.width;
#pragma unroll 1
    for (u32 left = 7; left < 8; left--, j += eighth, out += blockDim.x / 2) {
      UNROLLED(n, 2) {
        ulonglong2 x = extend(y[n % ahead], used, get, j + n * half, target);
        if (wanted) out[8 * n] = x;
        if (n + ahead < 2)
          fetch(y[0], j + half);
        else if (left > 0)
          fetch(y[n % ahead], j + eighth + (n + ahead - 2) * half);
      }
    }
  }
};

KERNEL(lift_many, ExtendArgs, 256, 3) {
  Extender s(a);
  __syncthreads();
  await_earlier_kernels();
  u32 count = s.group().count;
  if (count == 0) return;
  if (s.group().sources <= 4)
    s.extend_all<1>();
  else if (s.group().sources <= 8)
    s.extend_all<2>();
  else
    s.extend_all<MAX_EXTENDED / 4>();
  __syncwarp();
#pragma unroll 1
  for (u32 target = 0;;) {
    u64 x[8];
    EACH(e) x[e] = s.parked(target)[threadIdx.x + e * blockDim.x];
    u32 i = s.group().targets[target].prime;
    Prime p = s.primes()[target];
    if (++target < count) prefetch_l1(&a.batch.primes[s.group().targets[target].prime].column_roots[0][threadIdx.x]);
    if (a.transform) {
      start_forward(x, p, s.t);
    } else {
      EACH(e) x[e] = fold(x[e], p.q);
    }
    s.t.store(a.dst.row(s.t.k, i, s.t.log_n), x, a.transform);
    if (target == count) return;
    Factor root = column_root(a.batch, s.group().targets[target].prime, false);
    __syncthreads();
    share_root(root, false);
  }
}
