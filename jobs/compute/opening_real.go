package compute

import (
	"cmp"
	"fmt"
	"math"

	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/ckks"
)

// lowerReal lowers the openings in CKKS. Strict asks for the better of the two
// default tolerances.
func (c *circuit) lowerReal(a *analysis, floor int, strict bool) {
	fresh, err := (&feed{describe: func(level int) (meta, error) { return c.setting.CKKS(1, level) }}).each(c.setting.Preset.TopLevel())
	if err != nil {
		c.fail(err)
		return
	}
	d := &approximate{c, floor, fresh.Noise(), map[scaledPublic]*operand{}, map[power]*register{}}
	l := newLowering(c, a, layout{slots: fresh.Slots(), row: fresh.Slots()}, d)
	for _, o := range c.openings {
		n := o.Value.n
		// Flooding is independent in each repeat of a short vector, so their mean is closer.
		repeats := float64(l.slots / l.period(n.length))
		var factors []float64
		for chunk := range l.chunks(n.length) {
			r, factor := d.settle(l.either(n, chunk))
			c.open(o, r)
			released, _ := o.registers[chunk].meta.Release() // open has noted any error
			factors = append(factors, factor)
			o.precision = max(o.precision, math.Abs(factor)*released.Tolerance()/math.Sqrt(repeats)+float64(n.magnitude()*0x1p-40))
		}
		tolerance := o.Tolerance
		switch {
		case tolerance > 0:
		case !strict:
			tolerance = n.magnitude() / 1e3
		case n.whole():
			tolerance = roundable
		default:
			tolerance = n.magnitude() / 1e6
		}
		if unit := cmp.Or(o.Unit, 1); o.precision > tolerance && n.magnitude() > 0 {
			c.fail(fmt.Errorf("%w: flooding could move it by %.2g, where %.2g is allowed", schemes.ErrNoRoom, o.precision*unit, tolerance*unit))
		}
		if n.whole() && o.precision <= roundable {
			o.precision = 0
		} else if n.whole() {
			o.precision += n.drift
		}
		o.decode = func(plaintexts []*schemes.Plaintext) (Result, error) {
			values, err := decodeReal(plaintexts, factors, n.length, l.layout)
			if o.precision == 0 && n.whole() {
				values = numbers{wide: values.asWide()}
			}
			return Result{values: values, precision: o.precision}, err
		}
	}
}

// roundable is an error that, with a whole number's drift, rounding still removes.
const roundable = 0.4

func decodeReal(plaintexts []*schemes.Plaintext, factors []float64, length int, l layout) (numbers, error) {
	period := l.period(length)
	values, slots := make([]float64, len(plaintexts)*period), make([]float64, l.slots)
	for i, pt := range plaintexts {
		if err := ckks.Decode(pt, slots); err != nil {
			return numbers{}, err
		}
		weight := factors[i] / float64(l.slots/period)
		for slot, x := range slots {
			values[i*period+slot%period] += float64(weight * x)
		}
	}
	return numbers{real: values[:length]}, nil
}
