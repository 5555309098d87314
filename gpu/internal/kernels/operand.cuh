// Factors of a product: stored rows, or uniform ones that never reach memory.
#pragma once
#include "chacha.cuh"
#include "rows.cuh"

// PUBLIC is uniform too, from a stream with backend.Stream.Public.
enum OperandKind : u32 { ABSENT, STORED, UNIFORM, PUBLIC };

struct Stored {
  View polys;
  const u64 *galois;
  u64 galois_count;
};

struct Operand {
  u32 kind, repeat;
  union {
    Stored stored;
    Stream stream;
  };

  INLINE bool uniform() const { return kind >= UNIFORM; }
};

const u32 RETRY_LANES = 64;

// Sets x to a block of uniform polynomial m modulo prime i: eight neighbouring entries. The
// lane's part of the slab serves the rare case that some must be drawn again.
//
// An entry is the high word of a random word times q. With `raised`, x gets the low word instead, which takes
// half the work. That is the entry times -2^64 modulo q, so a Montgomery reduction leaves the negated entry.
template <bool raised> INLINE void draw_block(u64 (&x)[8], u32 slab, const Operand &o, u32 m, u32 i, u32 block, u64 q, u64 threshold) {
  auto entry = [&](u64 word, u64 &low) {
    u64 high = low = 0;
    if (raised) return low = multiply_add(word, q, 0);
    return accumulate(high, low, word, q), high;
  };
  for (u32 missing = 0;;) { // the first try only looks whether any entry is near the threshold
    u64 low;
    chacha(x, o.stream, m, i, block, o.kind == PUBLIC ? 8 : 20);
    if (missing == 0) {
      u32 least = ~0u;
      EACH(e) x[e] = entry(x[e], low), least = min(least, (u32)(low >> 32));
      if (least > (u32)(threshold >> 32)) return;
      missing = 0xff;
      continue;
    }
    EACH(e) {
      u64 value = entry(x[e], low);
      if (missing >> e & 1 && low >= threshold) slot<1, 1 + 32>(slab, e) = value, missing ^= 1 << e;
    }
    if (missing == 0) break;
    i += RETRY_LANES;
  }
  EACH(e) x[e] = slot<1, 1 + 32>(slab, e);
}

// Each lane draws a block into its part of a slab of shared memory, from where the entries can be redealt.
INLINE void draw_uniform(u32 slab, const Operand &o, u32 m, u32 i, u32 block, u64 q, u64 threshold) {
  u64 x[8];
  draw_block<false>(x, slab, o, m, i, block, q, threshold);
  EACH(e) slot<1, 1 + 32>(slab, e) = x[e];
}

INLINE void prefetch_neighbours(const u64 *from) { prefetch_l1(from), prefetch_l1(from + 4); }

INLINE void load_neighbours(u64 (&x)[8], const u64 *from) {
#pragma unroll
  for (int e = 0; e < 8; e += 2) {
    ulonglong2 two = *(const ulonglong2 *)(from + e);
    x[e] = two.x, x[e + 1] = two.y;
  }
}

// The digit that has prime i, or their count if none does.
INLINE u32 own_digit(const u64 *digits, u32 count, u32 i) {
  u32 own = count;
#pragma unroll 4
  for (u32 d = 0; d < count; d++) own = __ldg(digits + d) >> i & 1 ? d : own;
  return own;
}

// Entry j of the chunk in a slab, as draw_uniform lays it out.
INLINE u64 &slab_entry(u32 slab, u32 j) { return shared[slab * SLAB_WORDS + padded<1 + 32>(j)]; }

// Sets x to the operand's canonical entries for chunk c, modulo prime i.
INLINE void fetch(u64 (&x)[8], const Operand &o, Chunk c, u32 i, const Prime &p, u32 log_n, bool last_use = false) {
  u32 m = divide(c.k, o.repeat), first = opaque(c.entry(0));
  if (o.uniform()) {
    __syncwarp();
    draw_uniform(warp(), o, m, i, c.index * 32 + lane(), p.q, p.word.value);
    __syncwarp();
    EACH(e) x[e] = slot<32, 1 + 32>(warp(), e);
    return;
  }
  const Stored &s = o.stored;
  const u64 *row = s.polys.row(wrap(m, s.polys.count), i, log_n);
  if (s.galois_count) {
    u32 g = __ldg(s.galois + wrap(m, s.galois_count));
    EACH(e) x[e] = row[galois_source(g, first, log_n, 32 * e)];
  } else if (last_use) {
    EACH(e) x[e] = load_last(&row[first] + 32 * e);
  } else {
    row += first;
    EACH(e) x[e] = row[32 * e];
  }
}
