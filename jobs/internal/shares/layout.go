package shares

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/lists"
)

// A layout puts the operands of products into polynomials, and takes the results from the products of those.
type layout interface {
	shape() shape
	// encoders returns, for each left polynomial and then each right one, a function that
	// writes its coefficients into zeros. Those may run at the same time.
	encoders() []func(poly []wide)
	// keep visits the coefficients that are results, of one polynomial of the product. Each has a place among all that are kept.
	keep(row, col int, visit func(place, coefficient int))
	// decode sets the results' shares from those of the kept coefficients, in multiples of unit.
	decode(kept []wide, unit float64)
}

// A shape describes a product of two matrices of polynomials, of down × inner and inner × across.
// If it is paired, it is rather one row of polynomials times another, each by each.
type shape struct {
	down, inner, across int
	paired              bool
	count               int // of the coefficients that are kept
}

func (s shape) lefts() int {
	if s.paired {
		return s.across
	}
	return s.down * s.inner
}

func (s shape) polys() int { return s.lefts() + s.inner*s.across }

// operands returns the ranges of polynomials whose products are term k of a row.
func (s shape) operands(row, k int) (left, right [2]int) {
	if left = [2]int{row*s.inner + k, row*s.inner + k + 1}; s.paired {
		left = [2]int{0, s.across}
	}
	return left, [2]int{s.lefts() + k*s.across, s.lefts() + (k+1)*s.across}
}

// scales returns what to multiply two operands by, so that their norms are near scale and their product is at
// most its square. Both are powers of two, on which nodes agree even if a bound's last bit differs.
func scales(scale, left, right float64) (float64, float64) {
	floor := func(x float64) float64 {
		_, exponent := math.Frexp(x)
		return math.Ldexp(1, exponent-1)
	}
	const tiny = 0x1p-200 // An operand may be zero.
	left, right = max(left, tiny), max(right, tiny)
	first := floor(scale / left)
	return first, floor(scale * scale / (first * left * right))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// inParallel calls do for each number under count, on all cores.
func inParallel(count int, do func(i int)) {
	var group sync.WaitGroup
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	for range min(count, runtime.GOMAXPROCS(0)) - 1 {
		group.Go(work)
	}
	work()
	group.Wait()
}

// pieceSize is how many entries of a long list one core takes at a time. Each piece has random streams of its own.
const pieceSize = 1 << 12

// inPieces calls do for each piece of a list of count entries, on all cores.
func inPieces(count int, do func(from, to int)) {
	inParallel(ceilDiv(count, pieceSize), func(i int) { do(i*pieceSize, min((i+1)*pieceSize, count)) })
}

// blocks lays out a matrix product. It cuts the operands into blocks of h × d and d × w entries, with h·d·w at most
// the ring's degree. The left's entry (i, k) is coefficient i·w·d + d − 1 − k of a polynomial, and the right's
// (k, j) is coefficient j·d + k. Entry (i, j) of their product is then coefficient i·w·d + j·d + d − 1.
// The other coefficients hold partial sums, and never leave their owner.
type blocks struct {
	*product
	n, h, d, w            int
	leftScale, rightScale float64
}

// productWeight is the time of one polynomial of a product, as a part of what it takes to publish one.
const productWeight = 0.05

// newBlocks takes the blocks that cost least.
func newBlocks(p *product, n int, scale float64) *blocks {
	var best *blocks
	least := math.Inf(1)
	for h := 1; h <= min(p.left.Rows, n); h += 1 + h/32 {
		for w := 1; w <= min(p.right.Cols, n/h); w += 1 + w/32 {
			b := &blocks{product: p, n: n, h: h, w: w, d: min(n/(h*w), p.left.Cols)}
			s := b.shape()
			if cost := float64(s.polys()) + float64(productWeight*float64(s.down*s.across*(1+s.inner/8))); cost < least {
				best, least = b, cost
			}
		}
	}
	best.leftScale, best.rightScale = scales(scale, p.left.Norm, p.right.Norm)
	return best
}

func (b *blocks) shape() shape {
	return shape{down: ceilDiv(b.left.Rows, b.h), inner: ceilDiv(b.left.Cols, b.d), across: ceilDiv(b.right.Cols, b.w), count: b.result.size()}
}

func (b *blocks) encoders() (all []func([]wide)) {
	s, x, y := b.shape(), b.left.share(), b.right.share()
	for block := range s.lefts() {
		all = append(all, func(poly []wide) {
			top, first := block/s.inner*b.h, block%s.inner*b.d
			for i := range min(b.h, b.left.Rows-top) {
				for k := range min(b.d, b.left.Cols-first) {
					poly[i*b.w*b.d+b.d-1-k] = x[(top+i)*b.left.Cols+first+k].times(b.leftScale)
				}
			}
		})
	}
	for block := range s.inner * s.across {
		all = append(all, func(poly []wide) {
			top, first := block/s.across*b.d, block%s.across*b.w
			for k := range min(b.d, b.right.Rows-top) {
				for j := range min(b.w, b.right.Cols-first) {
					poly[j*b.d+k] = y[(top+k)*b.right.Cols+first+j].times(b.rightScale)
				}
			}
		})
	}
	return all
}

func (b *blocks) keep(row, col int, visit func(place, coefficient int)) {
	for i := range min(b.h, b.result.Rows-row*b.h) {
		for j := range min(b.w, b.result.Cols-col*b.w) {
			visit((row*b.h+i)*b.result.Cols+col*b.w+j, i*b.w*b.d+j*b.d+b.d-1)
		}
	}
}

func (b *blocks) decode(kept []wide, unit float64) {
	share := b.result.share()
	for i, z := range kept {
		share[i] = z.times(unit / b.leftScale / b.rightScale)
	}
}

// slots lays out products entry by entry, one after another. As in CKKS, a polynomial of degree n holds n/2 complex
// numbers as its values at roots of unity. The norm of its coefficients is the root mean square of those.
type slots struct {
	products []*product
	scales   [][2]float64
	fft      *backend.FFT
	n, polys int
}

func newSlots(products []*product, params *backend.Params, scale float64) *slots {
	s, entries := &slots{products: products, fft: params.FFT(), n: params.N}, 0
	for _, p := range products {
		entries += p.result.size() / 2
	}
	s.polys = ceilDiv(entries, s.n/2)
	for _, p := range products {
		// The left's moduli are at most its Peak. All the products together then have a norm of at most scale².
		rootMeanSquare := p.right.Norm / math.Sqrt(float64(p.result.size()/2))
		left, right := scales(scale/math.Sqrt(math.Sqrt(float64(s.polys))), p.left.Peak, rootMeanSquare)
		s.scales = append(s.scales, [2]float64{left, right})
	}
	return s
}

func (s *slots) shape() shape {
	return shape{down: 1, inner: 1, across: s.polys, paired: true, count: s.polys * s.n}
}

// each visits every complex entry of the products that a polynomial holds, with the place of its real part among the n values of that.
// The imaginary part is half a polynomial further on.
func (s *slots) each(poly int, visit func(product, entry, place int)) {
	first := -poly * s.n / 2 // the place of a product's first entry
	for k, p := range s.products {
		entries := p.result.size() / 2
		for entry := max(-first, 0); entry < min(entries, s.n/2-first); entry++ {
			visit(k, entry, first+entry)
		}
		first += entries
	}
}

func (s *slots) encoders() (all []func([]wide)) {
	half := s.n / 2
	for side := range 2 {
		shares := lists.Map(s.products, func(p *product) []wide { return [2]*Matrix{p.left, p.right}[side].share() })
		for i := range s.polys {
			all = append(all, func(poly []wide) {
				s.each(i, func(k, entry, place int) {
					x, scale := shares[k], s.scales[k][side]/float64(half)
					poly[place], poly[place+half] = x[entry].times(scale), x[entry+len(x)/2].times(scale)
				})
				s.interpolate(poly)
			})
		}
	}
	return all
}

func (s *slots) keep(_, col int, visit func(place, coefficient int)) {
	for i := range s.n {
		visit(col*s.n+i, i)
	}
}

func (s *slots) decode(kept []wide, unit float64) {
	shares := lists.Map(s.products, func(p *product) []wide { return p.result.share() })
	factors := lists.Map(s.scales, func(scale [2]float64) float64 { return unit / scale[0] / scale[1] })
	inParallel(s.polys, func(i int) {
		poly := kept[i*s.n:][:s.n]
		s.evaluate(poly)
		s.each(i, func(k, entry, place int) {
			z := shares[k]
			z[entry], z[entry+len(z)/2] = poly[place].times(factors[k]), poly[place+s.n/2].times(factors[k])
		})
	})
}

// rotate multiplies a complex number by another.
func rotate(re, im wide, x, y float64) (wide, wide) {
	return re.times(x).minus(im.times(y)), re.times(y).plus(im.times(x))
}

// evaluate is [backend.FFT.Forward] on wide numbers. The roots need no more bits than a value has, since all owners use the same.
func (s *slots) evaluate(poly []wide) {
	re, im := poly[:s.n/2], poly[s.n/2:]
	for m, half := 1, s.n/4; half > 0; m, half = 2*m, half/2 {
		for b, root := range s.fft.Roots[m : 2*m] {
			for i := 2 * b * half; i < (2*b+1)*half; i++ {
				x, y := rotate(re[i+half], im[i+half], real(root), imag(root))
				re[i], re[i+half], im[i], im[i+half] = re[i].plus(x), re[i].minus(x), im[i].plus(y), im[i].minus(y)
			}
		}
	}
}

// interpolate undoes evaluate, but for a factor of n/2.
func (s *slots) interpolate(poly []wide) {
	re, im := poly[:s.n/2], poly[s.n/2:]
	for m, half := s.n/4, 1; m > 0; m, half = m/2, 2*half {
		for b, root := range s.fft.Roots[m : 2*m] {
			for i := 2 * b * half; i < (2*b+1)*half; i++ {
				x, y := rotate(re[i].minus(re[i+half]), im[i].minus(im[i+half]), real(root), -imag(root))
				re[i], re[i+half], im[i], im[i+half] = re[i].plus(re[i+half]), x, im[i].plus(im[i+half]), y
			}
		}
	}
}
