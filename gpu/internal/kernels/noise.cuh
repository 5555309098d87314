// Draws noise as integers, once per coefficient; lift.cuh reduces them into each
// prime. Drawing again per prime would cost more than the transform itself.
#pragma once
#include "chacha.cuh"

const u32 MAX_NOISE = 4;
const u32 NOISE_LANE = 1u << 31;

enum Distribution : u32 { TERNARY = 1, BINOMIAL, FLOOD };

// Small noise takes a signed byte per coefficient. Flooding takes flood_words
// rows per polynomial, in two's complement, least significant first.
struct Draw {
  u64 *dst;
  u32 distribution, bits;
  Stream stream;
};

struct NoiseArgs {
  u32 log_n, count;
  Draw draws[MAX_NOISE];
};

INLINE u32 flood_words(u32 bits) { return (bits + 2 + 63) / 64; }

// Eight neighbouring coefficients of small noise, a byte each.
INLINE u64 small_bytes(const Draw &d, u32 k, u32 block) {
  u64 words[8], bytes = 0;
  chacha(words, d.stream, k, NOISE_LANE, block);
  EACH(e) {
    const u64 ones = (1 << 21) - 1;
    u8 value = d.distribution == TERNARY ? __umul64hi(words[e], 3) - 1 : __popcll(words[e] & ones) - __popcll(words[e] >> 32 & ones);
    bytes |= (u64)value << 8 * e;
  }
  return bytes;
}

INLINE void draw_small(const Draw &d, u32 log_n, u32 count) {
  u32 item = blockIdx.x * blockDim.x + threadIdx.x, k = item >> (log_n - 3);
  u64 bytes = k < count ? small_bytes(d, k, item - (k << (log_n - 3))) : 0;
  await_earlier_kernels();
  if (k < count) global(d.dst)[item] = bytes;
}

// A block makes 256 coefficients. Each of its four warps draws one of the four
// summands, since few threads have work and a block of the cipher is slow.
INLINE void draw_flood(const Draw &d, u32 log_n) {
  const u32 summand_words = 288;
  u32 k = blockIdx.x >> (log_n - 8), chunk = blockIdx.x - (k << (log_n - 8)), rows = flood_words(d.bits);
  i64 carry[2] = {2, 2}; // the centre is 2^(bits+1) - 2
#pragma unroll 1
  for (u32 l = 0; l < rows; l++) {
    int left = d.bits - 64 * l;
    u64 words[8] = {}, keep = left > 0 && left < 64 ? (1ull << left) - 1 : ~0ull;
    if (left > 0) chacha(words, d.stream, k, NOISE_LANE + 4 * l + warp(), chunk * 32 + lane());
    if (l == 0) await_earlier_kernels();
    __syncthreads();
    EACH(e) shared[warp() * summand_words + lane() * 9 + e] = words[e] & keep;
    __syncthreads();
#pragma unroll
    for (u32 half = 0; half < 2; half++) {
      u32 j = half * 128 + threadIdx.x;
      __int128 sum = carry[half];
      for (u32 u = 0; u < 4; u++) sum += shared[u * summand_words + j + j / 8];
      if (l == rows - 1) sum -= 1ull << (left + 1);
      global(d.dst)[((u64)(k * rows + l) << log_n) + chunk * 256 + j] = sum;
      carry[half] = sum >> 64;
    }
  }
}

KERNEL(noise, NoiseArgs, 128, 4) {
  const Draw &d = a.draws[blockIdx.y];
  if (eager()) await_earlier_kernels(); // Then the next kernel starts beside the drawing.
  if (d.distribution == FLOOD)
    draw_flood(d, a.log_n);
  else
    draw_small(d, a.log_n, a.count);
}
