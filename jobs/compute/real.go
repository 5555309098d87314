package compute

import (
	"math"
	"slices"

	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/ckks"
)

// approximate is the dialect of CKKS. A level is its scarce resource, so it puts
// off all that is linear: a whole sum of products and multiples then takes one
// relinearization and one rescaling, and a common factor takes none.
type approximate struct {
	c *circuit
	// floor is the depth at which a value is refreshed. It is 1 in a second, careful
	// try, which leaves room to refresh large values.
	floor    int
	unit     float64 // the noise of a fresh value; a claim counts that of a bootstrapping with it
	operands map[scaledPublic]*operand
	powers   map[power]*register
}

// A form is offset plus a sum of terms.
type form struct {
	terms  []term
	offset float64
	size   float64 // bounds its magnitude
	busy   bool    // many products use it
}

// A term is c·r·p. Without r it is a constant, and without p a plain multiple.
type term struct {
	c float64
	r *register
	p *public
}

type scaledPublic struct {
	p *public
	c float64
}

const (
	// A register's magnitude is kept between these, and the rest goes in a factor.
	smallest, greatest = 0x1p-10, 0x1p20
	// A program that has chosen its own scale is first tried with that.
	smallestAsGiven = 0x1p-32
	// maxTerms bounds the ciphertexts that a form keeps alive.
	maxTerms = 12
	// busyProducts is how many products make it worth refreshing an operand that
	// would otherwise drag each of them down.
	busyProducts = 8
)

func multiple(c float64, r *register, size float64) *form {
	return &form{terms: []term{{c: c, r: r}}, size: size}
}

func (d *approximate) Input(n *node, index func(int) int) *form {
	if d.c.err != nil {
		return multiple(1, new(register), 1)
	}
	size, factor := max(-n.input.Min, n.input.Max), 1.0
	if size > 32 || size < 0x1p-6 && size > 0 {
		factor = size
	}
	return multiple(factor, d.c.input(feed{
		owners: n.input.Owners, source: n.input,
		describe: func(level int) (meta, error) { return d.c.setting.CKKS(size/factor, level) },
		encode: func(ev *schemes.Evaluator, m meta, values numbers) (*schemes.Plaintext, error) {
			return ckks.Encode(ev, m, values.reals(m.Slots(), index, func(x float64) float64 { return x / factor }))
		},
	}, d.c.setting.Preset.TopLevel()), n.magnitude())
}

// reals returns f of the slots that index describes.
func (v numbers) reals(slots int, index func(int) int, f func(float64) float64) []float64 {
	var picked numbers
	switch {
	case v.small != nil:
		picked.small = gather(v.small, slots, index)
	case v.wide != nil:
		picked.wide = gather(v.wide, slots, index)
	default:
		picked.real = gather(v.real, slots, index)
	}
	return convert(picked.asReal(), f)
}

// operand encodes c·p. Where that has a zero it is encoded exactly, since the
// usual rounding would let 2^-50 of the other factor through.
func (d *approximate) operand(p *public, c float64) *operand {
	key := scaledPublic{p, c}
	if d.operands[key] == nil {
		d.operands[key] = &operand{
			describe: func(level int) (meta, error) { return d.c.setting.CKKS(math.Abs(c)*p.size*(1+0x1p-40), level) },
			encode: func(ev *schemes.Evaluator, m meta) (*schemes.Plaintext, error) {
				slots := p.values.reals(m.Slots(), p.index, func(x float64) float64 { return c * x })
				if m.Bound() <= 2*exactLimit && slices.Contains(slots, 0) {
					return ckks.EncodeExact(ev, m, slots)
				}
				return ckks.Encode(ev, m, slots)
			},
		}
	}
	return d.operands[key]
}

// exactLimit bounds the values of a plaintext that is encoded exactly.
const exactLimit = 8

func (f *form) times(c float64) *form {
	return &form{
		terms:  convert(f.terms, func(t term) term { return term{c * t.c, t.r, t.p} }),
		offset: float64(c * f.offset), size: float64(math.Abs(c) * f.size), busy: f.busy,
	}
}

// raw reports a product that has been neither relinearized nor rescaled.
func (t term) raw() bool { return t.r != nil && t.r.meta.Degree() == 2 }

func (d *approximate) Add(a, b *form, negate bool) *form {
	if negate {
		b = b.times(-1)
	}
	sum := &form{terms: slices.Clone(a.terms), offset: a.offset + b.offset, size: a.size + b.size}
	for _, t := range b.terms {
		if i := slices.IndexFunc(sum.terms, func(s term) bool { return s.raw() && t.raw() && s.c == t.c }); i >= 0 {
			sum.terms[i].r = d.c.add(sum.terms[i].r, t.r)
		} else if i := slices.IndexFunc(sum.terms, func(s term) bool { return s.r == t.r && s.p == t.p }); i >= 0 {
			sum.terms[i].c += t.c
		} else {
			sum.terms = append(sum.terms, t)
		}
	}
	if len(sum.terms) > maxTerms {
		d.settle(sum)
	}
	return sum
}

func (d *approximate) Mul(a, b *form) *form {
	x, f := d.settle(a)
	y, g := d.settle(b)
	x, y = d.room(x, 1), d.room(y, 1)
	if a.busy && x.meta.Depth() < y.meta.Depth() {
		x = d.c.refresh(x)
	} else if b.busy && y.meta.Depth() < x.meta.Depth() {
		y = d.c.refresh(y)
	}
	return multiple(f*g, d.c.tensor(x, y), a.size*b.size)
}

func (d *approximate) AddPublic(a *form, p *public) *form {
	if p.index == nil {
		return d.Add(a, &form{offset: p.values.asReal()[0], size: p.size}, false)
	}
	return d.Add(a, &form{terms: []term{{c: 1, p: p}}, size: p.size}, false)
}

func (d *approximate) MulPublic(a *form, p *public) *form {
	if p.index == nil {
		return a.times(p.values.asReal()[0])
	}
	r, f := d.settle(a)
	return &form{terms: []term{{f, r, p}}, size: a.size * p.size}
}

func (d *approximate) Rotate(a *form, steps int) *form {
	r, f := d.settle(a)
	return multiple(f, d.c.rotate(r, steps), a.size)
}

func (d *approximate) Apply(n *node, args []*form) *form {
	if n.op == opSeries {
		return d.series(args[0], n.values)
	}
	a := args[0].times(1)
	a.size = n.magnitude()
	if n.claim == nil {
		return a
	}
	if *n.claim == (claim{}) {
		// Series of one argument share its powers, so they must share this too.
		r, f := d.settle(args[0])
		if r.quiet == nil {
			r.quiet = d.c.assume(r, r.meta.Bound(), 0)
		}
		return multiple(f, r.quiet, a.size)
	}
	r, f := d.settle(a)
	others := float64(n.claim.units * (d.unit + d.c.bootNoise))
	for _, from := range args[1:] {
		x, g := d.settle(from)
		others += float64(n.claim.gain * math.Abs(g) * x.meta.Noise())
	}
	return multiple(f, d.c.assume(r, r.meta.Bound(), float64(n.claim.own*r.meta.Noise())+others/math.Abs(f)), a.size)
}

func (d *approximate) Finish(n *node, a *form, u usage) *form {
	// A pick that moves nothing hands on its argument's form, which stays as it is.
	if n.op != opPick || len(a.terms) > 1 {
		a.size = min(a.size, n.magnitude())
	}
	if a.busy = a.busy || u.products >= busyProducts; u.all > 1 && (len(a.terms) > 1 || a.terms[0].raw() || a.terms[0].p != nil) {
		d.settle(a)
	}
	d.bootstrapEarly(a, u)
	return a
}
