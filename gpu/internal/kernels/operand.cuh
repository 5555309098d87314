// Factors of a product: stored rows, or uniform ones that never reach memory.
#pragma once
#include "chacha.cuh"
#include "rows.cuh"

enum OperandKind : u32 { ABSENT, STORED, UNIFORM };

struct Operand {
  u32 kind, repeat;
  View polys;
  const u64 *galois;
  u64 galois_count;
  Stream stream;
};

const u32 RETRY_LANES = 64;

// Draws a chunk of a uniform polynomial into the warp's shared memory. A block
// of the cipher is eight neighbouring entries, so they must be redealt anyway.
OUTLINE void draw_uniform(const Stream &s, u32 m, u32 i, u32 chunk, u64 q, u64 threshold) {
  for (u32 missing = 0xff; missing; i += RETRY_LANES) {
    u64 words[8];
    chacha(words, s, m, i, chunk * 32 + lane());
    EACH(e) {
      unsigned __int128 product = (unsigned __int128)words[e] * q;
      if (missing >> e & 1 && (u64)product >= threshold) {
        slot<1, 1 + 32>(e) = product >> 64;
        missing ^= 1 << e;
      }
    }
  }
}

// Sets x to the canonical entries of a chunk of polynomial m, modulo prime i.
INLINE void fetch_plain(u64 (&x)[8], const Operand &o, u32 m, u32 chunk, u32 i, const Prime &p, u32 log_n) {
  if (o.kind == UNIFORM) {
    __syncwarp();
    draw_uniform(o.stream, m, i, chunk, p.q, p.word.value);
    __syncwarp();
    EACH(e) x[e] = slot<32, 1 + 32>(e);
  } else {
    const u64 *row = o.polys.row(wrap(m, o.polys.count), i, log_n) + chunk * 256 + lane();
    EACH(e) x[e] = row[32 * e];
  }
}

// The same for output c.k, with the operand's repeat and Galois elements.
INLINE void fetch(u64 (&x)[8], const Operand &o, Chunk c, u32 i, const Prime &p, u32 log_n) {
  u32 m = divide(c.k, o.repeat);
  if (!o.galois_count) return fetch_plain(x, o, m, c.index, i, p, log_n);
  const u64 *row = o.polys.row(wrap(m, o.polys.count), i, log_n);
  u32 g = __ldg(o.galois + wrap(m, o.galois_count));
  EACH(e) x[e] = row[galois_source(g, c.entry(e), log_n)];
}
