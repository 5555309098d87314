//go:build emulate

// Runs the kernels' source on the host. Each thread of a block is a fiber that
// runs alone until its next barrier, and each warp runs ahead as far as it may, in
// an order that flips with every launch. So a missing barrier gives wrong results.
// The blocks of a cluster take turns likewise.
#if defined(__clang__)
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif

#include "kernels.cu"
#include "torus.cu"

#include <setjmp.h>
#include <stdint.h>
#include <ucontext.h>

Index threadIdx, blockIdx, blockDim, gridDim;
u64 *shared;
const Kernel *Kernel::all;

namespace {

const u32 max_threads = 1024, max_cluster = 8; // threads in a whole cluster
const u32 max_shared_bytes = 227 << 10, block_words = 256 * 1024 / 8, guard_words = 64;
const u64 junk = 0xbadc0ffee0ddf00d;

enum State { RUNNABLE, AT_WARP_BARRIER, AT_GROUP_BARRIER, AT_BLOCK_BARRIER, AT_CLUSTER_BARRIER, FINISHED };

struct Fiber {
  jmp_buf resume;
  State state;
  char stack[32 * 1024];
};

Fiber fibers[max_threads], *running;
jmp_buf scheduler;
const Kernel *kernel;
bool backwards;
alignas(16) char arguments[4096];
alignas(16) u64 shared_memory[max_cluster][block_words];

// ucontext only starts the fibers: its switches cost a system call each.
void pause(State state) {
  running->state = state;
  if (!_setjmp(running->resume)) _longjmp(scheduler, 1);
}

void fiber_main() {
  for (;;) {
    pause(FINISHED);
    kernel->run(arguments);
  }
}

void start(u32 thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibers[thread].stack;
  context.uc_stack.ss_size = sizeof fibers[thread].stack;
  makecontext(&context, fiber_main, 0);
  running = &fibers[thread];
  if (!_setjmp(scheduler)) setcontext(&context);
}

State resume(u32 thread) {
  threadIdx.x = thread;
  running = &fibers[blockIdx.x % kernel->cluster * blockDim.x + thread];
  if (!_setjmp(scheduler)) _longjmp(running->resume, 1);
  return running->state;
}

u32 ordered(u32 i, u32 n) { return backwards ? n - 1 - i : i; }

// Runs n members again and again while they all stop at their own barrier. Returns
// where else they stopped, or RUNNABLE if they disagree.
template <class Run> State run_together(u32 n, State barrier, Run run) {
  for (;;) {
    State state = run(ordered(0, n));
    for (u32 i = 1; i < n; i++) {
      if (state == RUNNABLE || run(ordered(i, n)) != state) return RUNNABLE;
    }
    if (state != barrier) return state;
  }
}

State run_warp(u32 index) {
  u32 first = 32 * index, size = blockDim.x - first < 32 ? blockDim.x - first : 32;
  return run_together(size, AT_WARP_BARRIER, [&](u32 lane) { return resume(first + lane); });
}

State run_group(u32 index) {
  u32 warps = (blockDim.x + 31) / 32 - 4 * index;
  return run_together(warps < 4 ? warps : 4, AT_GROUP_BARRIER, [&](u32 warp) { return run_warp(4 * index + warp); });
}

const char *run_cluster(u32 first_block, u32 shared_words) {
  for (u32 rank = 0; rank < kernel->cluster; rank++) {
    for (u32 i = 0; i < shared_words + guard_words; i++) shared_memory[rank][i] = junk;
  }
  State end = run_together(kernel->cluster, AT_CLUSTER_BARRIER, [&](u32 rank) {
    blockIdx.x = first_block + rank;
    shared = shared_memory[rank];
    return run_together((blockDim.x + 127) / 128, AT_BLOCK_BARRIER, run_group);
  });
  if (end != FINISHED) return "some threads missed a barrier";
  for (u32 rank = 0; rank < kernel->cluster; rank++) {
    for (u32 i = 0; i < guard_words; i++) {
      if (shared_memory[rank][shared_words + i] != junk) return "a write beyond shared memory";
    }
  }
  return nullptr;
}

} // namespace

void __syncthreads() { pause(AT_BLOCK_BARRIER); }
void __syncwarp() { pause(AT_WARP_BARRIER); }
void sync_group() { pause(AT_GROUP_BARRIER); }
void sync_cluster() { pause(AT_CLUSTER_BARRIER); }
u64 *shared_of(u32 rank) { return shared_memory[rank]; }

// Runs one launch to its end, and returns what went wrong. One call at a time.
extern "C" const char *emulate(const char *name, u32 x, u32 y, u32 threads, u32 shared_words, const void *args, size_t size) {
  for (kernel = Kernel::all; kernel && strcmp(kernel->name, name) != 0;) kernel = kernel->next;
  if (!kernel) return "no such kernel";
  if (size != kernel->args_size) return "the arguments differ in size between Go and C++";
  if (x == 0 || x > INT32_MAX || y == 0 || y > 65535 || x % kernel->cluster != 0) return "a grid that CUDA refuses";
  if (threads == 0 || threads > kernel->max_threads || 8 * shared_words > max_shared_bytes) return "a block that CUDA refuses";

  static u32 started;
  for (; started < threads * kernel->cluster; started++) start(started);
  memcpy(arguments, args, size);
  gridDim = {x, y};
  blockDim = {threads, 1};
  backwards = !backwards;
  u32 clusters = x / kernel->cluster;
  for (u64 i = 0; i < (u64)clusters * y; i++) {
    blockIdx.y = ordered(i / clusters, y);
    if (const char *problem = run_cluster(ordered(i % clusters, clusters) * kernel->cluster, shared_words)) {
      started = 0;
      return problem;
    }
  }
  return nullptr;
}
