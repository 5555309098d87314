// Factors of a product: stored rows, or uniform ones that never reach memory.
#pragma once
#include "chacha.cuh"
#include "rows.cuh"

enum OperandKind : u32 { ABSENT, STORED, UNIFORM };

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
};

const u32 RETRY_LANES = 64;

// Each lane draws a block of a uniform polynomial into its part of a slab of shared
// memory. A block is eight neighbouring entries, so they must be redealt anyway.
OUTLINE void draw_uniform(u32 slab, const Stream &s, u32 m, u32 i, u32 block, u64 q, u64 threshold) {
  for (u32 missing = 0xff; missing; i += RETRY_LANES) {
    u64 words[8];
    chacha(words, s, m, i, block);
    EACH(e) {
      unsigned __int128 product = (unsigned __int128)words[e] * q;
      if (missing >> e & 1 && (u64)product >= threshold) {
        slot<1, 1 + 32>(slab, e) = product >> 64;
        missing ^= 1 << e;
      }
    }
  }
}

// Sets x to the operand's canonical entries for chunk c, modulo prime i.
INLINE void fetch(u64 (&x)[8], const Operand &o, Chunk c, u32 i, const Prime &p, u32 log_n) {
  u32 m = divide(c.k, o.repeat), first = opaque(c.entry(0));
  if (o.kind == UNIFORM) {
    __syncwarp();
    draw_uniform(warp(), o.stream, m, i, c.index * 32 + lane(), p.q, p.word.value);
    __syncwarp();
    EACH(e) x[e] = slot<32, 1 + 32>(warp(), e);
    return;
  }
  const Stored &s = o.stored;
  const u64 *row = s.polys.row(wrap(m, s.polys.count), i, log_n);
  if (s.galois_count) {
    u32 g = __ldg(s.galois + wrap(m, s.galois_count));
    EACH(e) x[e] = row[galois_source(g, first + 32 * e, log_n)];
  } else {
    row += first;
    EACH(e) x[e] = row[32 * e];
  }
}
