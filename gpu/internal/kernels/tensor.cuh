// The product of two ciphertexts. One thread makes all three parts, so each
// input is read once.
#pragma once
#include "montgomery.cuh"
#include "view.cuh"

struct TensorArgs {
  Batch batch; // counts ciphertexts
  View dst, factors[2];
};

struct Multiple {
  View pairs;
  const Factor *scale; // by prime; null means 1
};

// A sum of products and of multiples of ciphertexts, as backend.Tensor has it. Its arguments would slow a lone product's launch.
struct TensorSumArgs {
  TensorArgs first;
  const Factor *constant;
  u32 more_count, addend_count;
  View more[5][2];
  Multiple addends[14];
};

struct Parts {
  ulonglong2 a0, a1, b0, b1;
};

INLINE Parts read(const Pair &at, const View (&factors)[2]) {
  u32 k = factors[1].count == 2 ? 0 : at.k;
  return {at.in(factors[0], 2 * at.k), at.in(factors[0], 2 * at.k + 1), at.in(factors[1], 2 * k), at.in(factors[1], 2 * k + 1)};
}

struct Triple {
  const Pair &at;
  LongSum sums[3][2]; // by part and entry

  INLINE void add(int part, ulonglong2 x, ulonglong2 y) { sums[part][0].add(x.x, y.x), sums[part][1].add(x.y, y.y); }
  INLINE void add_product(const View (&factors)[2]) {
    auto [a0, a1, b0, b1] = read(at, factors);
    add(0, a0, b0), add(1, a0, b1), add(1, a1, b0), add(2, a1, b1);
  }
  INLINE void store(const View &dst, const Prime &p) const {
    auto residue = [&](const LongSum &s) { return Wide(p).canonical(reduce(s.value() >> 64, s.value(), p)); };
    UNROLLED(part, 3) at.in(dst, 3 * at.k + part) = {residue(sums[part][0]), residue(sums[part][1])};
  }
};

KERNEL(tensor, TensorArgs, 256, 4) {
  Pair at(a.batch);
  Wide f(a.batch.prime(at.prime));
  await_earlier_kernels();
  auto [a0, a1, b0, b1] = read(at, a.factors);
  auto store = [&](u32 part, u64 x, u64 y) { at.in(a.dst, 3 * at.k + part) = {f.canonical(x), f.canonical(y)}; };
  store(0, f.multiply(a0.x, b0.x), f.multiply(a0.y, b0.y));
  store(1, f.add(f.multiply(a0.x, b1.x), f.multiply(a1.x, b0.x)), f.add(f.multiply(a0.y, b1.y), f.multiply(a1.y, b0.y)));
  store(2, f.multiply(a1.x, b1.x), f.multiply(a1.y, b1.y));
}

KERNEL(tensor_sum, TensorSumArgs, 256, 3) {
  Pair at(a.first.batch);
  Prime p = a.first.batch.prime(at.prime);
  Triple t = {at};
  u64 constant = a.constant ? __ldg(&a.constant[at.prime].value) : 0;
  await_earlier_kernels();
  t.add_product(a.first.factors);
  t.add(0, {constant, constant}, {1, 1});
#pragma unroll 1
  for (u32 n = 0; n < a.more_count; n++) t.add_product(a.more[n]);
#pragma unroll 2
  for (u32 n = 0; n < a.addend_count; n++) {
    const Multiple &m = a.addends[n];
    u64 scale = m.scale ? __ldg(&m.scale[at.prime].value) : 1;
    UNROLLED(part, 2) t.add(part, at.in(m.pairs, 2 * at.k + part), {scale, scale});
  }
  t.store(a.first.dst, p);
}
