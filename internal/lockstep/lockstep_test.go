package lockstep

import (
	"os"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/internal/backend"
	"github.com/witan-fhe/witan/internal/cpu"
	"github.com/witan-fhe/witan/internal/testpreset"
	"github.com/witan-fhe/witan/schemes"
)

func TestMain(m *testing.M) {
	testpreset.Install(8)
	os.Exit(m.Run())
}

func TestVectorCodeEqualsPortableCodeOnJunk(t *testing.T) {
	fast, _ := cpu.NewWith(cpu.Options{Junk: true})
	portable, _ := cpu.NewWith(cpu.Options{Instructions: "portable", Workers: 1})
	for _, preset := range schemes.Presets() {
		if n, err := Levels(fast, portable, preset); err != nil || n < 10*preset.TopLevel() {
			t.Errorf("%s, every level: %d outputs, %v", preset.Name(), n, err)
		}
		if n, err := Chain(fast, portable, preset, 200, 7); err != nil || n < 600 {
			t.Errorf("%s, a chain: %d outputs, %v", preset.Name(), n, err)
		}
		if live, _ := fast.Memory(); live != 0 {
			t.Fatalf("%s left %d bytes live", preset.Name(), live)
		}
	}
}

// unrotated is a backend that forgets the automorphism of a key switch.
type unrotated struct{ backend.Backend }

type unrotatedRing struct{ backend.Ring }

func (b unrotated) Ring(p *backend.Params) (backend.Ring, error) {
	r, err := b.Backend.Ring(p)
	return unrotatedRing{r}, err
}

func (r unrotatedRing) KeySwitch(op backend.KeySwitch) error {
	op.Galois = 0
	return r.Ring.KeySwitch(op)
}

func TestADifferenceIsNamed(t *testing.T) {
	_, err := Levels(unrotated{cpu.New()}, cpu.New(), schemes.Presets()[1], 4)
	if err == nil || !strings.Contains(err.Error(), "BFV at level 4: rotate") {
		t.Fatalf("got %v", err)
	}
}
