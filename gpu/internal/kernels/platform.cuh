// What the kernels need of their platform. host.cuh offers the same on a CPU.
#pragma once

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#ifdef __CUDACC__

#define INLINE __device__ __forceinline__
#define OUTLINE static __device__ __noinline__

// A kernel takes one struct, which package kernels mirrors in Go.
#define KERNEL(name, Args, threads, blocks) \
  extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Args a)

extern __shared__ __align__(16) u64 shared[];

// Whether the launch lets the next kernel start as soon as all its own blocks have stopped waiting. Kernels
// count their shared memory in words, and the driver says this by asking for half a word more.
INLINE bool eager() {
  u32 bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes & 4;
}

// Every kernel calls this before it touches any memory but constant tables. From
// sm_90 on, the loader uncomments the instruction: a kernel is then set up while the
// one before it still runs, and waits here for its results.
INLINE void await_earlier_kernels() {
  asm volatile("//sm_90 griddepcontrol.wait;" ::: "memory");
  if (eager()) asm volatile("//sm_90 griddepcontrol.launch_dependents;" ::: "memory");
}

// So when a kernel starts, all but the last one before it have ended. After this, it may read what those wrote.
INLINE void see_finished_kernels() { asm volatile("//sm_90 fence.acq_rel.gpu;" ::: "memory"); }

// A barrier for the thread's group: warps 4n to 4n + 3.
INLINE void sync_group() { asm volatile("bar.sync %0, 128;" ::"r"(1 + threadIdx.x / 128) : "memory"); }

// The first brings only a sector of 32 bytes.
INLINE void prefetch_l1(const void *p) { asm volatile("prefetch.global.L1 [%0];" ::"l"(p)); }
INLINE void prefetch_l2(const void *p) { asm volatile("prefetch.global.L2 [%0];" ::"l"(p)); }

// Loads what will not be needed again soon, so that the L2 cache gives it up first.
template <class T> INLINE T load_last(const T *p) { return __ldcs(p); }

// Spares loads and stores the test for which memory a pointer is in.
template <class T> INLINE T *global(T *p) {
  __builtin_assume(__isGlobal(p));
  return p;
}

// Hides where x came from. Else the compiler computes eight addresses from it once
// for a whole kernel, and spills them.
INLINE u32 opaque(u32 x) {
  asm volatile("" : "+r"(x));
  return x;
}
INLINE u64 opaque(u64 x) {
  asm("" : "+l"(x));
  return x;
}

// Tells the compiler that all lanes have the same x, which then needs no register of theirs. All lanes call it.
INLINE u32 same_in_warp(u32 x) { return __shfl_sync(~0u, x, 0); }

// The integer multiplier bounds a 64-bit NTT, and the compiler would spend a
// quarter of its time on moves. So these are spelled out.

// The high word of a*b without the product of the low halves: at most 1 too low.
INLINE u64 high_estimate(u64 a, u64 b) {
  u64 r;
  asm("{.reg .u32 a, A, b, B, l, h, c; mov.b64 {a, A}, %1; mov.b64 {b, B}, %2; "
      "mul.lo.u32 l, A, b; mul.hi.u32 h, A, b; mad.lo.cc.u32 l, a, B, l; madc.hi.cc.u32 h, a, B, h; addc.u32 c, 0, 0; "
      "mad.lo.cc.u32 l, A, B, h; madc.hi.u32 h, A, B, c; mov.b64 %0, {l, h};}"
      : "=l"(r) : "l"(a), "l"(b));
  return r;
}

// The low word of a*b + c.
INLINE u64 multiply_add(u64 a, u64 b, u64 c) {
  u64 r;
  asm("{.reg .u32 a, A, b, B, l, h; mov.b64 {a, A}, %1; mov.b64 {b, B}, %2; mov.b64 {l, h}, %3; "
      "mad.lo.cc.u32 l, a, b, l; madc.hi.u32 h, a, b, h; mad.lo.u32 h, a, B, h; mad.lo.u32 h, A, b, h; mov.b64 %0, {l, h};}"
      : "=l"(r) : "l"(a), "l"(b), "l"(c));
  return r;
}

// Adds a*b to the 128 bits of high and low.
INLINE void accumulate(u64 &high, u64 &low, u64 a, u64 b) {
  asm("{.reg .u32 a, A, b, B, l, L, h, H, m, M, c; mov.b64 {a, A}, %2; mov.b64 {b, B}, %3; mov.b64 {l, L}, %1; mov.b64 {h, H}, %0; "
      "mul.lo.u32 m, A, b; mul.hi.u32 M, A, b; mad.lo.cc.u32 m, a, B, m; madc.hi.cc.u32 M, a, B, M; addc.u32 c, 0, 0; "
      "mad.lo.cc.u32 l, a, b, l; madc.hi.cc.u32 L, a, b, L; madc.lo.cc.u32 h, A, B, h; madc.hi.u32 H, A, B, H; "
      "add.cc.u32 L, L, m; addc.cc.u32 h, h, M; addc.u32 H, H, c; mov.b64 %1, {l, L}; mov.b64 %0, {h, H};}"
      : "+l"(high), "+l"(low) : "l"(a), "l"(b));
}

// Adds a*b to the 128 bits of outer, but for the two middle products of the halves. Those go to the 96
// bits of middle, which count 2^32 times. That spares the carries between the two.
INLINE void accumulate(u32 (&outer)[4], u32 (&middle)[3], u64 a, u64 b) {
  asm("{.reg .u32 a, A, b, B; mov.b64 {a, A}, %7; mov.b64 {b, B}, %8; "
      "mad.lo.cc.u32 %0, a, b, %0; madc.hi.cc.u32 %1, a, b, %1; madc.lo.cc.u32 %2, A, B, %2; madc.hi.u32 %3, A, B, %3; "
      "mad.lo.cc.u32 %4, A, b, %4; madc.hi.cc.u32 %5, A, b, %5; addc.u32 %6, %6, 0; "
      "mad.lo.cc.u32 %4, a, B, %4; madc.hi.cc.u32 %5, a, B, %5; addc.u32 %6, %6, 0;}"
      : "+r"(outer[0]), "+r"(outer[1]), "+r"(outer[2]), "+r"(outer[3]), "+r"(middle[0]), "+r"(middle[1]), "+r"(middle[2]) : "l"(a), "l"(b));
}

// a*b + c, for halves a and b. The assembler would cut a mad.wide into three instructions.
INLINE u64 multiply_halves(u32 a, u32 b, u64 c) {
  asm("{.reg .u32 l, h; mov.b64 {l, h}, %0; mad.lo.cc.u32 l, %1, %2, l; madc.hi.u32 h, %1, %2, h; mov.b64 %0, {l, h};}" : "+l"(c) : "r"(a), "r"(b));
  return c;
}

// A product of matrices of bytes on the tensor cores, which all lanes call. Lane 4g + t has word t of the rows g and 8 + g
// of the left one, first their low halves and then the high ones, and word t of column g of the right one. It adds to its sums the
// entries 2t and 2t + 1 of each of those rows of the product. Before sm_90 that takes four smaller products.
INLINE void multiply_bytes(u32 (&sums)[2][2], const u32 (&rows)[4], u64 column) {
  asm volatile("{//sm_90 mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}; bra done;\n\t"
               "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%4}, {%8}, {%0, %1}; "
               "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%2, %3}, {%5}, {%8}, {%2, %3}; "
               "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%6}, {%9}, {%0, %1}; "
               "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%2, %3}, {%7}, {%9}, {%2, %3}; done:}"
               : "+r"(sums[0][0]), "+r"(sums[0][1]), "+r"(sums[1][0]), "+r"(sums[1][1])
               : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"((u32)column), "r"((u32)(column >> 32)));
}

// The sum of x over lanes 4g to 4g + 3. All lanes call it.
INLINE u32 sum_of_four(u32 x) {
  x += __shfl_xor_sync(~0u, x, 1);
  return x + __shfl_xor_sync(~0u, x, 2);
}

#else
#include "host.cuh"
#endif

#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

// A thread holds eight entries of a row: one ChaCha20 block, or three NTT stages.
#define EACH(e) UNROLLED(e, 8)

INLINE u32 lane() { return threadIdx.x & 31; }
INLINE u32 warp() { return threadIdx.x >> 5; }
INLINE u32 lowest(u64 set) { return __ffsll(set) - 1; }
