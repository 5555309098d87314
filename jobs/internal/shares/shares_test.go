package shares

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/witan-fhe/witan/internal/lists"
	"github.com/witan-fhe/witan/internal/testpreset"
	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/testgroup"
)

func TestMain(m *testing.M) {
	if os.Getenv("WITAN_LONG") != "1" {
		testpreset.Install(8)
	}
	os.Exit(m.Run())
}

// newGroup returns so many owners, and after them a member who owns nothing.
func newGroup(owners int) *testgroup.Group {
	var members []string
	for i := range owners + 1 {
		members = append(members, fmt.Sprint("p", i))
	}
	return testgroup.New(members...)
}

// program returns one that gives a session to body.
func program(g *testgroup.Group, body func(s *Session) (any, error)) compute.Program {
	return func(m *compute.Machine) (any, error) {
		s, err := NewSession(m, g.Members[:len(g.Members)-1])
		if err != nil {
			return nil, err
		}
		return body(s)
	}
}

// released computes matrices, encrypted and in the clear, and returns both sets of values as the member without shares gets them.
func released(t *testing.T, g *testgroup.Group, build func(s *Session) []*Matrix) [2][][]float64 {
	t.Helper()
	reader := g.Members[len(g.Members)-1]
	p := program(g, func(s *Session) (any, error) {
		return s.Release("results", []string{reader}, lists.Map(build(s), func(m *Matrix) Output { return Output{m, 0x1p-60} })...)
	})
	results, err := g.Run(t.Context(), false, p)
	if err != nil {
		t.Fatal(err)
	} else if results["p0"].([][]float64) != nil {
		t.Error("an owner who is no recipient got the results")
	}
	plain, err := compute.RunPlain(t.Context(), g.Members, p)
	if err != nil {
		t.Fatal(err)
	}
	return [2][][]float64{results[reader].([][]float64), plain.([][]float64)}
}

func random(seed uint64, rows, cols int) *mat.Dense {
	r, m := rand.New(rand.NewPCG(seed, 1)), mat.NewDense(rows, cols, nil)
	m.Apply(func(int, int, float64) float64 { return 2*r.Float64() - 1 }, m)
	return m
}

// give declares a matrix as the input of the last owner.
func give(s *Session, m *mat.Dense) *Matrix {
	rows, cols := m.Dims()
	return s.Input(rows, cols, math.Inf(1), max(mat.Max(m), -mat.Min(m), 1), func(owner string) ([]float64, error) {
		if owner != s.circle.Owners[len(s.circle.Owners)-1] {
			return nil, nil
		}
		return m.RawMatrix().Data, nil
	})
}

func wantNear(t *testing.T, name string, got []float64, want mat.Matrix, within float64) {
	t.Helper()
	rows, cols := want.Dims()
	if !mat.EqualApprox(mat.NewDense(rows, cols, got), want, within) {
		t.Errorf("%s is off by more than %g: %.12v, want %.12v", name, within, got[:min(len(got), 4)], mat.Row(nil, 0, want)[:min(cols, 4)])
	}
}

func TestProducts(t *testing.T) {
	a, b, row := random(1, 7, 300), random(2, 300, 19), random(3, 1, 300)
	var product, twice, scaled mat.Dense
	product.Mul(a, b)
	twice.Mul(&product, product.T())
	scaled.Apply(func(_, j int, x float64) float64 { return x * row.At(0, j) * row.At(0, j) }, a)
	for _, owners := range []int{1, 2, 3, 8} {
		for fine, within := range map[bool]float64{false: 1e-8, true: 1e-12} {
			for _, got := range released(t, newGroup(owners), func(s *Session) []*Matrix {
				s.Fine(fine)
				ab, r := give(s, a).Mul(give(s, b)), give(s, row)
				return []*Matrix{ab, give(s, a).Times(r).Times(r), ab.Mul(ab.T())}
			}) {
				name := fmt.Sprint(owners, " owners, fine ", fine)
				wantNear(t, name+": a product", got[0], &product, within)
				wantNear(t, name+": a product entry by entry", got[1], &scaled, within)
				wantNear(t, name+": a product of products", got[2], &twice, 1000*within)
			}
		}
	}
}

func TestSolveKeepsItsBoundsOnASingularMatrix(t *testing.T) {
	const size = 12
	var basis mat.QR
	var q, h, inverse mat.Dense
	basis.Factorize(random(4, size, size))
	basis.QTo(&q)
	for _, smallest := range []float64{Floor(size), 0} {
		eigenvalues := make([]float64, size)
		for i := range eigenvalues {
			eigenvalues[i] = math.Pow(Floor(size), float64(i)/(size-1))
		}
		eigenvalues[size-1] = smallest
		h.Product(&q, mat.NewDiagDense(size, eigenvalues), q.T())
		var bound float64
		for _, got := range released(t, newGroup(3), func(s *Session) []*Matrix {
			solution, missed := Solve(give(s, &h), s.Identity(size, 1), Floor(size), 1e-4)
			if s.circle.Plain { // The encrypted run has several nodes, which all find the same.
				bound = solution.Norm
			}
			return []*Matrix{solution.Scale(Floor(size)), missed}
		}) {
			if norm := mat.Norm(mat.NewDense(size, size, got[0]), 2) / Floor(size); !(norm < bound) {
				t.Errorf("the solution has the norm %g, past its bound of %g", norm, bound)
			}
			if missed := got[1][0]; math.Abs(missed-(1-math.Ceil(smallest))) > 0.01 {
				t.Errorf("with the least eigenvalue %g, %g is missed", smallest, missed)
			} else if smallest > 0 {
				_ = inverse.Inverse(&h)
				inverse.Scale(Floor(size), &inverse)
				wantNear(t, "the inverse", got[0], &inverse, 1e-3)
			}
		}
	}
}

func TestFunctions(t *testing.T) {
	f := func(t float64) float64 { return math.Exp(math.Sin(2*math.Pi*t)) + math.Cos(2*math.Pi*29*t) }
	series, tail := NewSeries(f, 30)
	// No argument can break a bound, however large.
	arguments, squares := mat.NewDense(1, 5, []float64{0, 0.3, -0.77, 12.5, 1e9 + 0.25}), mat.NewDense(1, 4, []float64{1e-5, 0.02, 0.5, 1})
	var values, roots mat.Dense
	values.Apply(func(_, _ int, t float64) float64 { return f(math.Mod(t, 1)) }, arguments)
	roots.Apply(func(_, _ int, x float64) float64 { return math.Sqrt(x) }, squares)
	for _, got := range released(t, newGroup(3), func(s *Session) []*Matrix {
		root := Sqrt(give(s, squares), 1e-5) // The series takes its first stages along.
		return []*Matrix{give(s, arguments).Waves(30, 1).Apply(series), root()}
	}) {
		wantNear(t, "a series", got[0], &values, tail+1e-8)
		wantNear(t, "a root", got[1], &roots, 1e-7)
	}
}

func TestResidues(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, q := range []int64{0x1fffff4001, 1<<47 - 115, 1<<50 - 27} {
		for i := range 2000 {
			x := wide{math.Ldexp(r.NormFloat64(), i%160), math.Ldexp(r.NormFloat64(), i%160-53)}.rounded()
			if i%7 == 0 { // just beside a multiple of q
				x = wide{math.Ldexp(float64(q), i%100), float64(i%3 - 1)}
			}
			if want := new(big.Int).Mod(x.nearest(), big.NewInt(q)); x.residue(float64(q)) != want.Uint64() {
				t.Fatalf("%v modulo %d is %d, want %v", x, q, x.residue(float64(q)), want)
			}
		}
	}
}

func TestUnder(t *testing.T) {
	for _, owners := range []int{1, 2, 3, 16} { // No chain has room for 16.
		g, numbers := newGroup(owners), []float64{0, 0.99 / float64(owners+2), 1.001, 1e6}
		results, err := g.Run(t.Context(), true, program(g, func(s *Session) (any, error) {
			x := give(s, mat.NewDense(len(numbers), 1, numbers)).Mul(s.Identity(1, 1))
			return s.Under("verdicts", x.Row(0), x.Row(1), x.Row(2), x.Row(3))
		}))
		for _, member := range g.Members {
			if got, _ := results[member].([]bool); err != nil || !slices.Equal(got, []bool{true, true, false, false}) {
				t.Fatalf("with %d owners, %s got %v and %v", owners, member, got, err)
			}
		}
	}
}

func TestAPlainRunChecksTheBounds(t *testing.T) {
	g := newGroup(2)
	_, err := compute.RunPlain(t.Context(), g.Members, program(g, func(s *Session) (any, error) {
		return s.Under("verdicts", s.Identity(2, 3).Assume(4, 3).Squares())
	}))
	if !errors.Is(err, compute.ErrAssumption) {
		t.Errorf("got %v", err)
	}
}

// A node keeps no copy of a derived parcel that outlasts a power cut, so its job would fail if it computed another.
func TestDerivedParcelsAreTheSameInEveryPass(t *testing.T) {
	g := newGroup(3)
	g.SameSecrets = true
	var lock sync.Mutex
	var passes [2]map[string][]byte
	for pass := range passes {
		passes[pass] = map[string][]byte{}
		g.InspectParcel = func(p compute.Parcel, content []byte) {
			lock.Lock()
			defer lock.Unlock()
			if p.Derived {
				passes[pass][p.From] = append(passes[pass][p.From], content...)
			}
		}
		if _, err := g.Run(t.Context(), true, program(g, func(s *Session) (any, error) {
			x := give(s, mat.NewDense(1, 3, []float64{1, -1, 0.5}))
			x.Times(x).Squares()
			return nil, s.Settle()
		})); err != nil {
			t.Fatal(err)
		}
	}
	if len(passes[0]) != 3 || !maps.EqualFunc(passes[0], passes[1], bytes.Equal) {
		t.Errorf("%d owners gave derived parcels, and should each give the same again", len(passes[0]))
	}
}

// All owners but one add up their shares of a product. Even of zeros, no message may show anything.
func TestACoalitionSeesOnlyNoise(t *testing.T) {
	const entries = 100
	g, held := newGroup(3), map[string][]*big.Float{}
	var lock sync.Mutex
	var bound float64
	g.InspectParcel = func(p compute.Parcel, content []byte) {
		if zeros := bytes.Count(content, []byte{0}); zeros > 30+len(content)/100 {
			t.Errorf("the coalition learns from %s: %d of %d bytes are zero", p.From, zeros, len(content))
		}
	}
	if _, err := g.Run(t.Context(), true, program(g, func(s *Session) (any, error) {
		zeros := give(s, mat.NewDense(1, entries, nil))
		product := zeros.Times(zeros)
		err := s.Settle()
		node, share := product.Own()
		lock.Lock()
		defer lock.Unlock()
		held[node], bound = share, product.Norm
		return nil, err
	})); err != nil {
		t.Fatal(err)
	}
	for _, coalition := range [][2]string{{"p0", "p1"}, {"p0", "p2"}, {"p1", "p2"}} {
		squares := 0.0
		for i := range entries {
			sum, _ := new(big.Float).Add(held[coalition[0]][i], held[coalition[1]][i]).Float64()
			squares += sum * sum / entries
		}
		if spread := math.Sqrt(squares) / bound; spread < 0x1p39 {
			t.Errorf("the coalition learns the product: %v has it to within %g of its bound", coalition, spread)
		}
	}
}

func TestEachMessageIsMaskedAndTheMasksCancel(t *testing.T) {
	g, masks := newGroup(3), make([]word, 3)
	if _, err := g.Run(t.Context(), true, program(g, func(s *Session) (any, error) {
		if s.holds() {
			s.addZero(masks[s.self:][:1], 1)
		}
		return nil, nil
	})); err != nil {
		t.Fatal(err)
	}
	if slices.Contains(masks, word{}) || masks[0].plus(masks[1]).plus(masks[2]) != (word{}) {
		t.Errorf("the masks are %v", masks)
	}
}

// The first owner has its secret of before, as from a copy of its disk, and the other has a new one.
func TestAnOldSecretDoesNotServeAgain(t *testing.T) {
	g := newGroup(2)
	var drawnFrom [2]any
	for i := range drawnFrom {
		results, err := g.Run(t.Context(), true, func(m *compute.Machine) (any, error) {
			circle, err := m.Convene(g.Members[:2], note)
			if err != nil {
				return nil, err
			} else if circle.Self == "p0" {
				circle.Secret = [32]byte{1}
			}
			s := &Session{m: m, circle: circle, self: slices.Index(circle.Owners, circle.Self)}
			err = s.agreeOnKeys()
			return circle.Secret, err
		})
		if drawnFrom[i] = results["p0"]; err != nil {
			t.Fatal(err)
		}
	}
	if drawnFrom[0] == drawnFrom[1] {
		t.Error("under another common polynomial, the first owner draws as before")
	}
}
