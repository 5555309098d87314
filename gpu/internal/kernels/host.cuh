// As much of CUDA C++ as the kernels use, for an ordinary compiler. emulator.cpp
// runs the threads.
#pragma once
#include <math.h>
#include <string.h>

#define INLINE inline
#define OUTLINE static

struct Index {
  u32 x, y;
};
struct alignas(16) ulonglong2 {
  u64 x, y;
};

extern Index threadIdx, blockIdx, blockDim, gridDim;
extern u64 *shared;
void __syncthreads();
void __syncwarp();
void sync_group();

// The emulator's record of a kernel. They form a list.
struct Kernel {
  const char *name;
  void (*run)(const void *args);
  size_t args_size;
  u32 max_threads, cluster;
  const Kernel *next = all;
  static const Kernel *all;

  Kernel(const char *name, void (*run)(const void *), size_t args_size, u32 max_threads, u32 cluster)
      : name(name), run(run), args_size(args_size), max_threads(max_threads), cluster(cluster) {
    all = this;
  }
};

#define CLUSTER_KERNEL(name, Args, threads, blocks, cluster)                                                              \
  static void name##_body(const Args &a);                                                                                 \
  static Kernel name##_kernel(#name, [](const void *a) { name##_body(*(const Args *)a); }, sizeof(Args), threads, cluster); \
  static void name##_body(const Args &a)
#define KERNEL(name, Args, threads, blocks) CLUSTER_KERNEL(name, Args, threads, blocks, 1)

inline void await_earlier_kernels() {}
inline bool eager() { return blockIdx.x % 2; }
inline void __threadfence_system() {}
inline void see_finished_kernels() {}
inline void prefetch_l1(const void *) {}
inline void prefetch_l2(const void *) {}
template <class T> T load_last(const T *p) { return *p; }
template <class T> T *global(T *p) { return p; }
inline u64 high_estimate(u64 a, u64 b) { return ((unsigned __int128)a * b - (u64)(u32)a * (u32)b) >> 64; }
inline u64 multiply_add(u64 a, u64 b, u64 c) { return a * b + c; }
inline u32 same_in_warp(u32 x) { return x; }
template <class T> T opaque(T x) { return x; }

inline void accumulate(u64 &high, u64 &low, u64 a, u64 b) {
  unsigned __int128 sum = ((unsigned __int128)high << 64 | low) + (unsigned __int128)a * b;
  high = sum >> 64, low = sum;
}

inline void accumulate(u32 (&outer)[4], u32 (&middle)[3], u64 a, u64 b) {
  unsigned __int128 crossed = (unsigned __int128)(a >> 32) * (u32)b + (unsigned __int128)(b >> 32) * (u32)a, sums[2] = {};
  memcpy(&sums[0], outer, 16), memcpy(&sums[1], middle, 12);
  sums[0] += (unsigned __int128)a * b - (crossed << 32), sums[1] += crossed;
  memcpy(outer, &sums[0], 16), memcpy(middle, &sums[1], 12);
}
inline u64 multiply_halves(u32 a, u32 b, u64 c) { return (u64)a * b + c; }

// Returns every lane's x, starting with the first of the warp.
template <class T> const T *of_all_lanes(T x) {
  static T all[1024];
  __syncwarp();
  all[threadIdx.x] = x;
  __syncwarp();
  return all + threadIdx.x / 32 * 32;
}

inline void multiply_bytes(u32 (&sums)[2][2], const u32 (&rows)[4], u64 column) {
  struct Words {
    u8 rows[2][8], column[8];
  } mine;
  for (int n = 0; n < 4; n++) memcpy(mine.rows[n % 2] + n / 2 * 4, rows + n, 4);
  memcpy(mine.column, &column, 8);
  const Words *all = of_all_lanes(mine), *left = all + threadIdx.x % 32 / 4 * 4, *right = all + threadIdx.x % 4 * 8;
  for (int entry = 0; entry < 4; entry++) {
    for (int k = 0; k < 32; k++) sums[entry / 2][entry % 2] += left[k / 8].rows[entry / 2][k % 8] * right[entry % 2 * 4 + k / 8].column[k % 8];
  }
}

inline u32 sum_of_four(u32 x) {
  const u32 *four = of_all_lanes(x) + threadIdx.x % 32 / 4 * 4;
  return four[0] + four[1] + four[2] + four[3];
}

template <class T> T __ldg(const T *p) { return *p; }

inline u32 min(u32 a, u32 b) { return a < b ? a : b; }
inline int __ffsll(u64 x) { return __builtin_ffsll(x); }
inline int __popcll(u64 x) { return __builtin_popcountll(x); }
inline u32 __umulhi(u32 a, u32 b) { return (u64)a * b >> 32; }
inline u64 __umul64hi(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
inline u32 __funnelshift_l(u32 low, u32 high, u32 by) { return high << by | low >> (32 - by); }

inline u32 __brev(u32 x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}

inline double __longlong_as_double(i64 x) {
  double d;
  memcpy(&d, &x, 8);
  return d;
}

inline i64 __double_as_longlong(double d) {
  i64 x;
  memcpy(&x, &d, 8);
  return x;
}
