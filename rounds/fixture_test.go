package rounds

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// fixture is one line of testdata/version1.txt.
type fixture struct {
	name, from string
	data       []byte
}

func readFixtures(t testing.TB) (fixtures []fixture) {
	t.Helper()
	text, err := os.ReadFile("testdata/version1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if f := strings.Fields(line); len(f) == 3 && line[0] != '#' {
			data, err := hex.DecodeString(f[2])
			if err != nil {
				t.Fatal(err)
			}
			fixtures = append(fixtures, fixture{f[0], f[1], data})
		}
	}
	return fixtures
}

// fixtureEngine has real signatures, under keys and nonces that never change.
func fixtureEngine(t testing.TB, name string) *Engine {
	key := func(name string) ed25519.PrivateKey {
		seed := sha256.Sum256([]byte(name))
		return ed25519.NewKeyFromSeed(seed[:])
	}
	cfg := testConfig(name)
	cfg.Rand = rand.NewChaCha8(sha256.Sum256([]byte(name)))
	cfg.Sign = func(m []byte) []byte { return ed25519.Sign(key(name), m) }
	cfg.Group.Verify = func(member string, m, signature []byte) bool {
		return ed25519.Verify(key(member).Public().(ed25519.PublicKey), m, signature)
	}
	return testEngine(t, cfg)
}

var fixtureSpecs = []Spec{
	{Label: "relin", Kind: TwoRounds, Keyset: Digest{1}, Epoch: 2, Input: Digest{3}, Basis: Digest{4}, Members: []string{"ann", "ben"}},
	{Label: "sum", Kind: Sum, Members: []string{"ann", "ben"}},
}

// TestVersion1 holds today's code to the messages and records of format version
// 1: they must decode, verify, and encode to the same bytes.
func TestVersion1(t *testing.T) {
	ben := fixtureEngine(t, "ben")
	seen := map[string]bool{}
	for _, f := range readFixtures(t) {
		seen[f.name] = true
		switch f.name {
		case "stored-certificate":
			c, err := ParseCertificate(ben.cfg.Group, fixtureSpecs[0], f.data)
			if err != nil {
				t.Fatal(err)
			}
			outcome, challenge := c.Outcome(), c.Claims()[1].Challenge
			if got := hex.EncodeToString(append(outcome[:8], challenge[:8]...)); got != "b55a1458c98e4ebfb42df109983c8cc5" {
				t.Errorf("its outcome and challenge now begin %s", got)
			}
		case "stored-pin":
			s := fixtureSpecs[1]
			s.Pin = f.data
			if err := ben.Start(s); err != nil {
				t.Error(err)
			}
		default:
			m, err := ben.cfg.Group.open(f.from, f.data)
			if err != nil {
				t.Fatalf("%s: %v", f.name, err)
			}
			again := fixtureEngine(t, f.from).cfg.seal(m.message)
			if kindNames[m.Kind] != f.name || !bytes.Equal(again.Signature, m.Signature) {
				t.Errorf("%s no longer has the same encoding", f.name)
			}
		}
	}
	if want := int(kindHave) + 2; len(seen) != want {
		t.Errorf("%d kinds of fixture, want %d", len(seen), want)
	}
}
