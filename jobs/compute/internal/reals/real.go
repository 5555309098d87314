package reals

import (
	"fmt"
	"math"
	"slices"

	"github.com/witan-fhe/witan/jobs/compute/internal/circuit"
	"github.com/witan-fhe/witan/jobs/compute/internal/graph"
	"github.com/witan-fhe/witan/jobs/compute/internal/packing"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/ckks"
)

// approximate is the slot arithmetic of CKKS. A level is its scarce resource, so it puts
// off all that is linear: a whole sum of products and multiples then takes one
// relinearization and one rescaling, and a common factor takes none. To settle a form
// is to do that work, which leaves one ciphertext and a public factor.
type approximate struct {
	c *circuit.Circuit
	// floor is the depth at which a value is refreshed. It is 1 in a second, careful
	// try, which leaves room to refresh large values.
	floor    int
	unit     float64 // the noise of a fresh value
	operands map[scaledPublic]*circuit.Operand
	powers   map[power]*form
}

type scaledPublic struct {
	p *packing.Public
	c float64
}

const (
	// A register's magnitude is kept between these, and the rest goes in a factor.
	smallest, greatest = 0x1p-10, 0x1p20
	// A program that has chosen its own scale is first tried with that.
	smallestAsGiven = 0x1p-32
	// refreshable is a size that every preset can refresh from its last level, in a small group.
	refreshable = 32
	// maxTerms bounds the ciphertexts that a form keeps alive.
	maxTerms = 12
	// busyProducts is how many products make it worth refreshing an operand that
	// would otherwise drag each of them down.
	busyProducts = 8
	// exactLimit bounds the values of a plaintext that is encoded exactly.
	exactLimit = 32
)

func (d *approximate) Input(n *graph.Node, index func(int) int) *form {
	if d.c.Err != nil {
		return &form{terms: []term{{c: 1, r: new(circuit.Register)}}, size: 1}
	}
	size, factor := max(-n.Input.Min, n.Input.Max), 1.0
	if size > exactLimit || size < 0x1p-6 && size > 0 {
		factor = size
	}
	r := d.c.Input(circuit.Feed{
		Owners: n.Input.Owners, Sources: []*graph.Source{n.Input},
		Describe: func(level int) (schemes.Meta, error) { return d.c.Setting.CKKS(size/factor, level) },
		Encode: func(ev *schemes.Evaluator, m schemes.Meta, values []graph.Numbers) (*schemes.Plaintext, error) {
			return ckks.EncodeExact(ev, m, values[0].Reals(m.Slots(), index, func(x float64) float64 { return x / factor }))
		},
	}, d.c.Setting.Preset.TopLevel())
	f := &form{terms: []term{{c: factor, r: r}}, size: float64(size * float64(len(n.Input.Owners)))}
	return f.charge(2 * roundoff * f.size)
}

// operand encodes c·p, and returns the relative error of that. It takes the exact
// transform where it can, since the usual one would let some of the other factor
// through the zeros of a mask.
func (d *approximate) operand(p *packing.Public, c float64) (o *circuit.Operand, err float64) {
	key, bound := scaledPublic{p, c}, math.Abs(c)*p.Size
	encode, err := ckks.EncodeExact, roundoff
	if !(bound <= exactLimit) {
		encode, err = ckks.Encode, schemes.EncodingError
	}
	if d.operands[key] == nil {
		d.operands[key] = &circuit.Operand{
			Describe: func(level int) (schemes.Meta, error) { return d.c.Setting.CKKS(bound, level) },
			Encode: func(ev *schemes.Evaluator, m schemes.Meta) (*schemes.Plaintext, error) {
				return encode(ev, m, p.Values.Reals(m.Slots(), p.Index, func(x float64) float64 { return c * x }))
			},
		}
	}
	return d.operands[key], err
}

func (d *approximate) Add(a, b *form, negate bool) *form {
	if negate {
		b = b.times(-1)
	}
	total := &form{terms: slices.Clone(a.terms), offset: a.offset + b.offset, size: a.size + b.size, slip: a.slip + b.slip}
	total.charge(roundoff * (a.weight() + b.weight()))
	for _, t := range b.terms {
		if i := slices.IndexFunc(total.terms, func(s term) bool { return s.raw() && t.raw() && s.c == t.c }); i >= 0 {
			total.terms[i].r = d.c.Add(total.terms[i].r, t.r)
		} else if i := slices.IndexFunc(total.terms, func(s term) bool { return s.r == t.r && s.p == t.p }); i >= 0 {
			total.terms[i].c += t.c
		} else {
			total.terms = append(total.terms, t)
		}
	}
	if len(total.terms) > maxTerms {
		d.settle(total)
	}
	return total
}

func (d *approximate) Mul(a, b *form) *form {
	d.refreshUnshifted(a)
	d.refreshUnshifted(b)
	d.settle(a)
	y, g := d.settle(b)
	x, f := a.terms[0].r, a.terms[0].c // Settling b may have changed a, if they are one form.
	x, y = d.room(x, 1), d.room(y, 1)
	if a.busy && x.Meta.Depth() < y.Meta.Depth() {
		x = d.c.Refresh(x)
	} else if b.busy && y.Meta.Depth() < x.Meta.Depth() {
		y = d.c.Refresh(y)
	}
	return productOf(term{c: f * g, r: d.c.Tensor(x, y)}, a, b)
}

// refreshUnshifted gives a factor its room before a constant is added to it. One refresh then serves t and 1 + t, as an iteration needs both.
func (d *approximate) refreshUnshifted(f *form) {
	if t := f.terms[0]; len(f.terms) == 1 && f.offset != 0 && t.r != nil && t.p == nil && !t.raw() && t.r.Meta.Bound() <= refreshable && !d.c.Local {
		d.room(t.r, 1)
	}
}

// formOf allows for a long integer's having been rounded to float64.
func formOf(p *packing.Public) *form {
	f := &form{terms: []term{{c: 1, p: p}}, size: p.Size}
	if p.Index == nil {
		f = scalar(p.Values.AsReal()[0])
	}
	if f.size > 1<<53 {
		f.charge(roundoff * f.size)
	}
	return f
}

func (d *approximate) AddPublic(a *form, p *packing.Public) *form { return d.Add(a, formOf(p), false) }

func (d *approximate) MulPublic(a *form, p *packing.Public) *form {
	b := formOf(p)
	if p.Index == nil {
		return a.times(b.offset).charge(b.slip * (a.size + a.slip))
	}
	r, f := d.settle(a)
	return productOf(term{f, r, p}, a, b)
}

func (d *approximate) Rotate(a *form, steps int) *form {
	r, f := d.settle(a)
	return &form{terms: []term{{c: f, r: d.c.Rotate(r, steps)}}, size: a.size, slip: a.slip}
}

func (d *approximate) Apply(n *graph.Node, args []*form) *form {
	if n.Op == graph.OpSeries || n.Op == graph.OpSign { // Rounding may have left the argument's range a little wider than [-1, 1].
		d.settle(args[0])
		args[0] = args[0].clone()
		args[0].slip += max(n.Args[0].Magnitude()-1, 0)
	}
	switch n.Op {
	case graph.OpSeries:
		return d.series(args[0], n.Polynomial)
	case graph.OpSign:
		return d.sign(args[0], graph.SignSteps(n.Gap), n.Gap, false).form
	case graph.OpStep:
		return d.step(args[0], n.Span)
	case graph.OpMax, graph.OpLargest:
		return d.larger(n, args)
	case graph.OpRoot:
		return d.root(n, args[0])
	case graph.OpFlood:
		return d.flood(n, args[0])
	default:
	}
	a := args[0].clone()
	if !n.Whole { // Such a range was itself worked out in float64.
		a.charge(4 * roundoff * a.size)
	}
	if n.AssumedNoise > 0 {
		a.slip = min(a.slip, n.AssumedNoise*2*rescalingError)
		d.settle(a.limit(n.Magnitude()))
		d.setNoise(a, n.AssumedNoise*(d.unit+d.c.BootNoise))
	}
	return a
}

// flood has the group flood a in a refresh. What that adds belongs to the message from
// then on. Its imaginary part is taken out again, as polynomials need real arguments.
func (d *approximate) flood(n *graph.Node, a *form) *form {
	if d.c.Local {
		d.c.Fail(errLocalFlood)
	}
	r, factor := d.settleWithin(a, refreshable, refreshable)
	fresh := d.c.Refresh(d.c.Flooding(r))
	if moved := sum(a.slip, math.Abs(factor)*(fresh.Meta.Bound()-r.Meta.Bound())); !(moved <= n.Gap) {
		d.c.Fail(fmt.Errorf("%w: a step could be off by %.2g, where %.2g is allowed", schemes.ErrNoRoom, moved, n.Gap))
	}
	twice := d.c.Add(fresh, d.c.Rotate(fresh, d.c.Setting.Preset.N()/2))
	return (&form{terms: []term{{c: factor / 2, r: twice}}, size: n.Magnitude()}).charge(roundoff * n.Magnitude())
}

var errLocalFlood = graph.Advice("its steps need the members to refresh together; leave out bootstrap: local")

func (d *approximate) Finish(n *graph.Node, a *form, u packing.Usage) *form {
	// A pick that moves nothing hands on its argument's form, which stays as it is.
	if n.Op != graph.OpPick || len(a.terms) > 1 {
		a.limit(n.Magnitude())
	}
	if a.busy = a.busy || u.Products >= busyProducts; u.All > 1 && (len(a.terms) > 1 || a.terms[0].raw() || a.terms[0].p != nil) {
		d.settle(a)
	}
	d.bootstrapEarly(a, u)
	return a
}

// bootstrapEarly applies the circuit's rule to a finished value.
func (d *approximate) bootstrapEarly(f *form, u packing.Usage) {
	if rule := d.c.Placement; rule.Users > 0 && u.All >= rule.Users {
		if r, _ := d.settle(f); circuit.Newest(r).Meta.Depth() < rule.Depth {
			f.terms[0].r = d.c.Refresh(circuit.Newest(r))
		}
	}
}
