// Moves data between pinned host memory and the device. Kernels reach across the
// bus themselves: a separate copy would add its own start-up time, and a second
// pass to permute or pack. The host's side is always accessed in order.
#pragma once
#include "view.cuh"

// Grid row y moves row first_row + y, counting polynomial by polynomial, prime by prime.
struct TransferArgs {
  Batch batch;
  View polys;
  u64 *host;        // where first_row begins
  const u32 *index; // copy_rows: where each word of a row goes on the device; null means in order
  u32 *fault;       // if not null, set when a word on its way in is out of range
  u32 first_row, limb_count;
  u64 to_host;    // copy_rows
  double largest; // copy_rows: if not 0, words pair up as complex numbers, and this bounds their squares

  INLINE u32 prime(u32 y) const { return batch.limbs[(first_row + y) % limb_count]; }
  INLINE u64 *device_row() const { return polys.row((first_row + blockIdx.y) / limb_count, prime(blockIdx.y), batch.log_n); }
};

INLINE bool in_range(ulonglong2 words, u64 q, double largest) {
  if (largest == 0) return words.x < q && words.y < q;
  double re = __longlong_as_double(words.x), im = __longlong_as_double(words.y);
  return re * re + im * im <= largest;
}

// A thread moves two neighbours on the host's side.
KERNEL(copy_rows, TransferArgs, 128, 8) {
  u32 j = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
  u64 *row = a.device_row(), q = a.batch.prime(a.prime(blockIdx.y)).q;
  u64 &first = row[a.index ? __ldg(a.index + j) : j], &second = row[a.index ? __ldg(a.index + j + 1) : j + 1];
  ulonglong2 &host = *(ulonglong2 *)(global(a.host) + ((u64)blockIdx.y << a.batch.log_n) + j);
  await_earlier_kernels();
  if (a.to_host) {
    host = {first, second};
    return;
  }
  ulonglong2 words = host;
  first = words.x, second = words.y;
  if (a.fault && !in_range(words, q, a.largest)) *a.fault = OUT_OF_RANGE;
}

// A block packs or unpacks 256 residues, which make 4 * bits whole words.
struct PackArgs {
  TransferArgs rows;
  u32 bits_before[66]; // the widths of the limbs before each limb, and then of all

  INLINE u32 bits_before_row(u32 row) const { return row / rows.limb_count * bits_before[rows.limb_count] + bits_before[row % rows.limb_count]; }
  INLINE u64 *packed(u32 bits) const {
    u64 before = bits_before_row(rows.first_row + blockIdx.y) - bits_before_row(rows.first_row);
    return global(rows.host) + (before << (rows.batch.log_n - 6)) + blockIdx.x * 4 * bits;
  }
};

KERNEL(pack, PackArgs, 256, 4) {
  await_earlier_kernels();
  u32 bits = a.rows.batch.prime(a.rows.prime(blockIdx.y)).bits;
  shared[threadIdx.x] = a.rows.device_row()[blockIdx.x * 256 + threadIdx.x];
  __syncthreads();
  if (threadIdx.x >= 4 * bits) return;
  u32 j = 64 * threadIdx.x / bits, skip = 64 * threadIdx.x - j * bits;
  u64 word = shared[j] >> skip;
#pragma unroll 1
  for (u32 filled = bits - skip; filled < 64; filled += bits) word |= shared[++j] << filled;
  a.packed(bits)[threadIdx.x] = word;
}

KERNEL(unpack, PackArgs, 256, 4) {
  await_earlier_kernels();
  const Prime &p = a.rows.batch.prime(a.rows.prime(blockIdx.y));
  u32 bits = p.bits;
  if (threadIdx.x < 4 * bits) shared[threadIdx.x] = a.packed(bits)[threadIdx.x];
  __syncthreads();
  u32 at = threadIdx.x * bits / 64, skip = threadIdx.x * bits % 64;
  u64 residue = shared[at] >> skip;
  if (skip + bits > 64) residue |= shared[at + 1] << (64 - skip);
  residue &= (1ull << bits) - 1;
  if (residue >= p.q) *a.rows.fault = OUT_OF_RANGE;
  a.rows.device_row()[blockIdx.x * 256 + threadIdx.x] = residue;
}

// Copies plain words, such as a table, or without src repeats one.
struct FillArgs {
  u64 *dst;
  const u64 *src;
  u64 words, pattern;
};

KERNEL(fill, FillArgs, 256, 4) {
  await_earlier_kernels();
  u64 j = (u64)blockIdx.x * blockDim.x + threadIdx.x;
  if (j < a.words) a.dst[j] = a.src ? a.src[j] : a.pattern;
}

// Ends a stream's work: it counts its own launches, and tells the host.
struct SignalArgs {
  u32 *count, *host;
  u64 publish; // the host will read what the kernels before wrote to its memory
};

KERNEL(signal_end, SignalArgs, 1, 1) {
  u32 count = *global(a.count) + 1; // which only an earlier signal wrote
  *global(a.count) = count;
  await_earlier_kernels();
  if (a.publish) __threadfence_system();
  *(volatile u32 *)a.host = count;
}
