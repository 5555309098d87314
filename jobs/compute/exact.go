package compute

import (
	"crypto/rand"
	"math/big"
	mathrand "math/rand/v2"

	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
)

// modular is the dialect of BFV modulo one prime. Products stay at degree 2 for
// as long as they are only added, so a sum of them is relinearized once.
type modular struct {
	c     *circuit
	prime uint64
	level int // of the inputs
	// seeds are the local party's, for its part in each random vector.
	seeds    map[*node]*[32]byte
	operands map[*public]*operand
}

func (d *modular) describe(level int) (meta, error) { return d.c.setting.BFV(d.prime, level) }

func (d *modular) encode(ev *schemes.Evaluator, m meta, values numbers, index func(int) int) (*schemes.Plaintext, error) {
	slots := make([]uint64, m.Slots())
	for slot := range slots {
		if i := index(slot); i >= 0 {
			slots[slot] = values.residue(i, d.prime)
		}
	}
	return bfv.Encode(ev, m, slots)
}

// residue returns an integer element modulo a prime.
func (v numbers) residue(i int, prime uint64) uint64 {
	if v.small == nil {
		return new(big.Int).Mod(v.wide[i], new(big.Int).SetUint64(prime)).Uint64()
	}
	x := v.small[i] % int64(prime)
	return uint64(x + x>>63&int64(prime))
}

func (d *modular) Input(n *node, index func(int) int) *register {
	if d.c.err != nil {
		return new(register)
	}
	f := feed{owners: n.input.Owners, source: n.input, describe: d.describe}
	f.encode = func(ev *schemes.Evaluator, m meta, values numbers) (*schemes.Plaintext, error) {
		return d.encode(ev, m, values, index)
	}
	if n.op == opRandom {
		// Every slot that holds one element must get the same mask, in whichever
		// ciphertext, so masks come from a seed.
		if d.seeds[n] == nil {
			d.seeds[n] = new([32]byte)
			rand.Read(d.seeds[n][:])
		}
		seed := d.seeds[n]
		f.source, f.encode = nil, func(ev *schemes.Evaluator, m meta, _ numbers) (*schemes.Plaintext, error) {
			stream, masks := mathrand.New(mathrand.NewChaCha8(*seed)), make([]int64, n.length) //nolint:gosec // ChaCha8 under a secret seed
			for i := range masks {
				masks[i] = stream.Int64N(int64(d.prime))
			}
			return d.encode(ev, m, numbers{small: masks}, index)
		}
	}
	return d.c.input(f, d.level)
}

// ready brings a to degree 1, and drops the primes that only hold its noise.
func (d *modular) ready(a *register) *register {
	if a.fresh != nil {
		return a.fresh
	}
	if a.trimmed != nil {
		return newest(a.trimmed)
	}
	r := d.c.relinearize(a)
	level := r.meta.Level()
	for ; level > 0; level-- {
		low, err := r.meta.Lower(level - 1)
		silent, _ := r.meta.Assume(0, leastNoise)
		rounding, _ := silent.Lower(level - 1)
		if err != nil || low.Noise() < 64*rounding.Noise() {
			break
		}
	}
	a.trimmed = d.c.lower(r, level)
	return newest(a.trimmed)
}

// newest prefers a register's refreshed form, if some other use has paid for it.
func newest(r *register) *register {
	if r.fresh != nil {
		return r.fresh
	}
	return r
}

func (d *modular) Add(a, b *register, negate bool) *register {
	if negate {
		return d.c.addTimes(newest(a), -1, newest(b))
	}
	return d.c.add(newest(a), newest(b))
}

func (d *modular) Mul(a, b *register) *register { return d.c.tensor(d.ready(a), d.ready(b)) }

func (d *modular) operand(p *public) *operand {
	if d.operands[p] == nil {
		d.operands[p] = &operand{describe: d.describe, encode: func(ev *schemes.Evaluator, m meta) (*schemes.Plaintext, error) {
			return d.encode(ev, m, p.values, p.index)
		}}
	}
	return d.operands[p]
}

func (d *modular) AddPublic(a *register, p *public) *register {
	if p.index == nil {
		return d.c.addInteger(a, int64(p.values.residue(0, d.prime)))
	}
	return d.c.addOperand(a, d.operand(p))
}

func (d *modular) MulPublic(a *register, p *public) *register {
	if p.index == nil {
		return d.c.addTimes(nil, int64(p.values.residue(0, d.prime)), a)
	}
	return d.c.mulOperand(newest(a), d.operand(p))
}

func (d *modular) Rotate(a *register, steps int) *register { return d.c.rotate(d.ready(a), steps) }

func (d *modular) Apply(_ *node, args []*register) *register { return args[0] }

// Finish relinearizes at once a product that several will use.
func (d *modular) Finish(_ *node, a *register, u usage) *register {
	if u.all > 1 {
		return d.ready(a)
	}
	return a
}
