// The product of two ciphertexts. One thread makes all three parts, so each
// input is read once.
#pragma once
#include "view.cuh"

struct TensorArgs {
  Batch batch; // counts ciphertexts
  View dst, a, b;
  u64 accumulate;
};

INLINE void add_products(const Wide &f, u64 &c0, u64 &c1, u64 &c2, u64 a0, u64 a1, u64 b0, u64 b1) {
  c0 = f.canonical(f.add(c0, f.multiply(a0, b0)));
  c1 = f.canonical(f.add(f.add(c1, f.multiply(a0, b1)), f.multiply(a1, b0)));
  c2 = f.canonical(f.add(c2, f.multiply(a1, b1)));
}

KERNEL(tensor, TensorArgs, 256, 4) {
  Pair at(a.batch);
  Wide f(a.batch.prime(at.prime));
  await_earlier_kernels();
  u32 kb = a.b.count == 2 ? 0 : at.k;
  ulonglong2 a0 = at.in(a.a, 2 * at.k), a1 = at.in(a.a, 2 * at.k + 1), b0 = at.in(a.b, 2 * kb), b1 = at.in(a.b, 2 * kb + 1);
  ulonglong2 c[3] = {};
#pragma unroll
  for (u32 part = 0; part < 3; part++) {
    if (a.accumulate) c[part] = at.in(a.dst, 3 * at.k + part);
  }
  add_products(f, c[0].x, c[1].x, c[2].x, a0.x, a1.x, b0.x, b1.x);
  add_products(f, c[0].y, c[1].y, c[2].y, a0.y, a1.y, b0.y, b1.y);
#pragma unroll
  for (u32 part = 0; part < 3; part++) at.in(a.dst, 3 * at.k + part) = c[part];
}
