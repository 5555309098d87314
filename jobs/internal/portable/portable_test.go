package portable

import (
	"math"
	"testing"
)

func TestAgreesWithPackageMath(t *testing.T) {
	for x := -40.0; x < 40; x += 0.0137 {
		for name, pair := range map[string][2]float64{
			"Exp":   {Exp(x) / math.Exp(x), 1},
			"Log":   {Log(math.Exp(x)), x},
			"CosPi": {CosPi(x), math.Cos(math.Pi * x)},
		} {
			if math.Abs(pair[0]-pair[1]) > 1e-13 {
				t.Fatalf("%s at %g: got %g, want %g", name, x, pair[0], pair[1])
			}
		}
	}
}

func TestSampleHasTheBitsOfChebyshev(t *testing.T) {
	c := Interpolate(Exp, 20)
	points, values := Sample(c, 50)
	for i, x := range points {
		if x != CosPi(float64(i)/50) || values[i] != Chebyshev(c, x) {
			t.Fatalf("sample %d is %g at %g", i, values[i], x)
		}
	}
}

func TestSteepKeepsItsLandmarks(t *testing.T) {
	last := 0.0
	for x := 1e-4; x <= 1; x += 1e-4 {
		y := Steep(x)
		if y > 0.9995 || x <= SteepPeak && y <= last || x >= SteepPeak && y < SteepFloor || Steep(-x) != -y {
			t.Fatalf("Steep(%g) = %g", x, y)
		}
		last = y
	}
}
