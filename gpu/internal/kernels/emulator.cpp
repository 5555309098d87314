//go:build emulate

// Runs the kernels' source on the host. Each thread of a block is a fiber that
// runs alone until its next barrier, and each warp runs ahead as far as it may, in
// an order that flips with every launch. So a missing barrier gives wrong results.
#if defined(__clang__)
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif

#include "kernels.cu"

#include <setjmp.h>
#include <stdint.h>
#include <ucontext.h>

Index threadIdx, blockIdx, blockDim, gridDim;
u64 *shared;
const Kernel *Kernel::all;

namespace {

const u32 max_threads = 256, max_shared_words = 48 * 1024 / 8;
const u64 junk = 0xbadc0ffee0ddf00d;

enum State { RUNNABLE, AT_WARP_BARRIER, AT_BLOCK_BARRIER, FINISHED };

struct Fiber {
  jmp_buf resume;
  State state;
  char stack[32 * 1024];
};

Fiber fibers[max_threads];
jmp_buf scheduler;
const Kernel *kernel;
bool backwards;
alignas(16) char arguments[4096];
alignas(16) u64 shared_memory[2 * max_shared_words];

// ucontext only starts the fibers: its switches cost a system call each.
void pause(State state) {
  Fiber &f = fibers[threadIdx.x];
  f.state = state;
  if (!_setjmp(f.resume)) _longjmp(scheduler, 1);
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
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

void resume(u32 thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].resume, 1);
}

u32 ordered(u32 i, u32 n) { return backwards ? n - 1 - i : i; }

// Returns where the warp stopped, or RUNNABLE if its threads disagree.
State run_warp(u32 first, u32 size) {
  for (;;) {
    for (u32 i = 0; i < size; i++) resume(first + ordered(i, size));
    State state = fibers[first].state;
    for (u32 i = 0; i < size; i++) {
      if (fibers[first + i].state != state) return RUNNABLE;
    }
    if (state != AT_WARP_BARRIER) return state;
  }
}

const char *run_block(u32 shared_words) {
  const u32 guard_words = 64;
  for (u32 i = 0; i < shared_words + guard_words; i++) shared[i] = junk;
  u32 warps = (blockDim.x + 31) / 32;
  for (u32 finished = 0; finished == 0;) {
    for (u32 w = 0; w < warps; w++) {
      u32 first = 32 * ordered(w, warps);
      State state = run_warp(first, blockDim.x - first < 32 ? blockDim.x - first : 32);
      if (state == RUNNABLE) return "a warp diverged at a barrier";
      finished += state == FINISHED;
    }
    if (finished != 0 && finished != warps) return "a warp missed a barrier";
  }
  for (u32 i = 0; i < guard_words; i++) {
    if (shared[shared_words + i] != junk) return "a write beyond shared memory";
  }
  return nullptr;
}

} // namespace

void __syncthreads() { pause(AT_BLOCK_BARRIER); }
void __syncwarp() { pause(AT_WARP_BARRIER); }

// Runs one launch to its end, and returns what went wrong. One call at a time.
extern "C" const char *emulate(const char *name, u32 x, u32 y, u32 threads, u32 shared_words, const void *args, size_t size) {
  for (kernel = Kernel::all; kernel && strcmp(kernel->name, name) != 0;) kernel = kernel->next;
  if (!kernel) return "no such kernel";
  if (size != kernel->args_size) return "the arguments differ in size between Go and C++";
  if (x == 0 || x > INT32_MAX || y == 0 || y > 65535) return "a grid that CUDA refuses";
  if (threads == 0 || threads > kernel->max_threads || shared_words > max_shared_words) return "a block that CUDA refuses";

  static u32 started;
  for (; started < threads; started++) start(started);
  memcpy(arguments, args, size);
  shared = shared_memory;
  gridDim = {x, y};
  blockDim = {threads, 1};
  backwards = !backwards;
  for (u64 block = 0; block < (u64)x * y; block++) {
    blockIdx = {ordered(block % x, x), ordered(block / x, y)};
    if (const char *problem = run_block(shared_words)) {
      started = 0;
      return problem;
    }
  }
  return nullptr;
}
