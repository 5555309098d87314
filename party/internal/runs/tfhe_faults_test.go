package runs

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/internal/rlwe"
	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/keyring/keyringtest"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/rounds"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/tfhe"
)

// crashAtShare runs a job at a node, and stops that once it has made so many shares of a protocol.
func (n *node) crashAtShare(protocol string, count int, job Job, p program) {
	n.w.t.Helper()
	made, d := make(chan struct{}), n.Runner
	n.hook(nil, func(e Event) error {
		if e.Protocol == protocol {
			if count--; count == 0 {
				close(made)
				<-closing(d)
			}
		}
		return nil
	})
	ended := n.w.begin([]string{n.member.Name}, n.w.running(job, p))
	select {
	case <-made:
	case <-n.w.ctx.Done():
		n.w.t.Fatalf("%s never gave that share", n.member.Name)
	}
	n.stop()
	ended()
}

// someSteps returns these steps of the ceremony, or with WITAN_LONG=1 all of them.
func someSteps(steps ...int) []int {
	if long() {
		steps = nil
		for step := range chainLength() {
			steps = append(steps, step+1)
		}
	}
	return steps
}

func attempts(events []Event) (ids []digest) {
	for _, e := range events {
		ids = append(ids, e.Attempt)
	}
	return slices.Compact(ids)
}

func TestRule1ARestartAtAnyStepBeginsTheTFHECeremonyAfresh(t *testing.T) {
	for first, name := range letters("ab") {
		if name == "a" && !long() {
			continue // A crash of the combiner differs only in the engine, whose own tests cover it.
		}
		w := newWorld(t, 2, 2).ceremony()
		victim, other := w.nodes[name], w.nodes[letters("ba")[first]]
		// Each of the other node's attempts must have secrets of its own.
		drawn := map[digest][3]string{}
		other.watchShares(tfheProtocol, func(a *driver.Attempt) {
			m := a.Private.(*chainParticipant)
			if seed, err := m.dealerSeed(); err == nil {
				other.mu.Lock()
				defer other.mu.Unlock()
				drawn[a.ID] = [3]string{string(rlwe.SeedBytes(m.private.Inner())[:]), string(seed.Secret), string(seed.Key[:])}
			}
		})
		job, p, crashes := newJob(), nand("a", "b", "b"), 0
		wait := w.begin([]string{other.member.Name}, w.running(job, p))
		for _, step := range someSteps(1, 4, chainLength()) {
			victim.crashAtShare(tfheProtocol, step, job, p)
			if crashes++; slices.ContainsFunc(other.ring.Keysets(), isGate) {
				t.Fatalf("the keyset is usable although %s crashed at step %d", name, step)
			}
			victim.restart()
		}
		w.run(job, name, p)
		w.succeed(wait)

		ids := attempts(victim.gave(tfheProtocol))
		if len(ids) != crashes+1 || victim.gateKeyset().ID != ids[crashes] || other.gateKeyset().ID != ids[crashes] {
			t.Errorf("%d crashes of %s led to %d attempts, or the keyset is not the last one's", crashes, name, len(ids))
		}
		seen := map[string]bool{}
		for _, secrets := range drawn {
			seen[secrets[0]], seen[secrets[1]], seen[secrets[2]] = true, true, true
		}
		if len(drawn) < crashes || len(seen) != 3*len(drawn) {
			t.Errorf("%d attempts had %d distinct secrets", len(drawn), len(seen))
		}
		for _, n := range w.nodes {
			files := must(os.ReadDir(n.Cache.Path(cache.LastingScope(n.gateKeyset().Slot), "")))
			if secrets := n.store.SecretNames(); len(secrets) != 2 || len(files) != 1 {
				t.Errorf("%s keeps %v and %v of abandoned attempts", n.member.Name, secrets, files)
			}
		}
	}
}

func TestATFHEKeysetIsUsableOnlyOnceAllHaveStoredTheirShares(t *testing.T) {
	w := newWorld(t, 1, 2).ceremony()
	a, b := w.nodes["a"], w.nodes["b"]
	b.store.DieAfter(0)
	b.hook(nil, func(Event) error {
		if len(b.gave(tfheProtocol)) == chainLength() {
			return errors.New("b gives its last share, and has not stored its Shamir share")
		}
		return nil
	})
	job := newJob()
	wait := w.begin(letters("a"), w.running(job, usingTFHE))
	if err := w.running(job, usingTFHE)(b); !errors.Is(err, keyringtest.ErrDead) || len(b.gave(tfheProtocol)) != chainLength()-1 {
		t.Fatalf("got %v after %d shares", err, len(b.gave(tfheProtocol)))
	}
	if slices.ContainsFunc(a.ring.Keysets(), isGate) {
		t.Fatal("a uses the keyset")
	}

	// At the next try the share is stored, and the disk dies as the keyset becomes usable.
	b.stop()
	b.store = b.store.Copy()
	b.store.DieAfter(4)
	b.restart()
	if err := w.running(job, usingTFHE)(b); !errors.Is(err, keyringtest.ErrDead) {
		t.Fatalf("got %v", err)
	}
	w.succeed(wait)
	b.stop()
	b.store = b.store.Copy()
	b.restart()
	w.run(newJob(), "ab", nand("a", "b", "b"))
	if got := attempts(b.gave(tfheProtocol)); len(got) != 2 || !b.Keysets()[0].Holder {
		t.Errorf("after %d attempts b reports %+v", len(got), b.Keysets())
	}
}

func TestANodeRestoredFromBeforeATFHEKeysetCatchesUp(t *testing.T) {
	w := newWorld(t, 1, 2).ceremony()
	b := w.nodes["b"]
	backup := b.store.Copy()
	w.run(newJob(), "ab", usingTFHE)
	b.lose(func() { b.store = backup })
	w.run(newJob(), "ab", nand("a", "b", "b"))
	if w.wantCeremonies(1, "ab"); b.Keysets()[0].Holder {
		t.Error("b claims to hold a share")
	}
	w.reshare(2, "ab", "ab")
	w.run(newJob(), "ab", nand("a", "b", "a"))
}

func TestARestoreJustAfterTheChainBeginsTheTFHECeremonyAgain(t *testing.T) {
	w := newWorld(t, 2, 2).ceremony()
	b := w.nodes["b"]
	backup, job := b.store.Copy(), newJob()
	wait := w.begin(letters("a"), w.running(job, nand("a", "b", "")))
	// b goes through the chain, and no further.
	slot := b.slot(0, tfhe.GatePreset)
	must(0, b.performFor(w.ctx, slot, func(ctx context.Context, t *task) error {
		_, _, err := t.runChain(ctx, t.newChain(slot), "gate/0/chain")
		return err
	}))
	b.lose(func() { b.store = backup })
	w.run(job, "b", nand("a", "b", ""))
	w.succeed(wait)
	w.wantCeremonies(2, "ab")
}

func TestATFHEReleaseSurvivesACrash(t *testing.T) {
	w := newWorld(t, 2, 3).ceremony()
	b := w.nodes["b"]
	w.run(newJob(), "abc", usingTFHE)

	// With nobody to take its place, b comes back to a new attempt, which counts too.
	job, p := newJob(), nand("a", "b", "b")
	w.nodes["c"].stop()
	wait := w.begin(letters("a"), w.running(job, p))
	b.crashAtShare("key-switch", 1, job, p)
	b.restart()
	w.run(job, "b", p)
	w.succeed(wait)
	if got, floods := attempts(b.gave("key-switch")), b.Keysets()[0].Floods; len(got) != 2 || floods < 2 {
		t.Errorf("b answered %d attempts, and counts %d floods", len(got), floods)
	}

	// Otherwise another does, and b reads the result when it returns.
	job = newJob()
	wait = w.begin(letters("a"), w.running(job, p))
	b.crashAtShare("key-switch", 1, job, p)
	w.nodes["c"].start()
	w.run(job, "c", p)
	w.succeed(wait)
	b.restart()
	w.run(job, "b", p)
}

func TestRule7AFalseAggregateStopsTheTFHECeremony(t *testing.T) {
	w := newWorld(t, 2, 2).ceremony()
	a, b := w.nodes["a"], w.nodes["b"]
	for _, step := range someSteps(1, 4) {
		if slices.Contains(protocol.CeremonyProducts(gatePreset()), step-1) {
			continue // Only the combiner's own shares depend on those aggregates, so it would deceive nobody else.
		}
		a.stop()
		a.start(func(d *Runner) {
			d.Tamper = func(at *driver.Attempt, e rounds.Collect, honest *cache.Blob) *cache.Blob {
				if at.Protocol != tfheProtocol || e.Round != step {
					return honest
				}
				return offByOne([]*cache.Blob{honest, nil, nil})[0]
			}
		})
		job, before := newJob(), len(b.gave(tfheProtocol))
		liar := w.begin(letters("a"), w.running(job, usingTFHE))
		w.caught(w.begin(letters("b"), w.running(job, usingTFHE))())
		a.stop()
		liar()
		if gave := len(b.gave(tfheProtocol)) - before; gave != step || slices.ContainsFunc(b.ring.Keysets(), isGate) {
			t.Errorf("b gave %d shares, or took the keys, although step %d was false", gave, step)
		}
	}
}

func TestRule7AFollowerTakesNoFalseEncryptionKey(t *testing.T) {
	w := newWorld(t, 2, 2).ceremony()
	a, b := w.nodes["a"], w.nodes["b"]
	a.watchShares(tfheProtocol, func(at *driver.Attempt) {
		// As it gives its last share, the combiner has noted what it is going to sign.
		k := at.Run.(*chain).keyset(at.ID)
		if made := a.storedRecord(w.ctx, k); made != nil {
			made.Encryption = make([]byte, len(made.Encryption))
			must(0, a.Cache.WriteBlob(a.recordPath(k), cache.BlobOf(wire.Stored.MustMarshal(made)), false))
		}
	})
	job := newJob()
	job.TrustCombiner = true
	liar := w.begin(letters("a"), w.running(job, nand("a", "b", "")))
	if err := w.running(job, nand("a", "b", ""))(b); err == nil || !strings.Contains(err.Error(), "different keys") || len(b.gave("input")) > 0 {
		t.Errorf("got %v", err)
	}
	a.stop()
	liar()
}

func TestALyingCombinerGetsNothingFromATFHERelease(t *testing.T) {
	w := idleWorld(t, 3, 3)
	a := w.nodes["a"]
	a.start(w.lying("key-switch", oneDropped))
	w.nodes["b"].start()
	w.nodes["c"].start()
	w.ceremony().run(newJob(), "abc", usingTFHE)
	play := func(t *testing.T, p program) {
		job := newJob()
		liar := w.begin(letters("a"), w.running(job, p))
		w.caught(w.begin(letters("bc"), w.running(job, p))())
		a.restart()
		liar()
	}

	t.Run("a false sum of the shares", func(t *testing.T) { play(t, nand("b", "c", "bc")) })
	t.Run("another ciphertext than the job's", func(t *testing.T) {
		play(t, func(m *machine) error {
			bits, err := m.gates("b", "c")
			if err == nil && m.self == "a" {
				bits.Inner().Bodies[0] ^= 1
			}
			if err == nil {
				err = m.expectNand(bits, "")
			}
			return err
		})
		if gave := slices.Concat(w.nodes["b"].gave("decrypt"), w.nodes["c"].gave("decrypt")); len(gave) > 0 {
			t.Errorf("honest members gave %+v", gave)
		}
	})
}

func TestRule6OnlyItsRecipientsCanReadATFHERelease(t *testing.T) {
	w := newWorld(t, 2, 2).ceremony()
	a, b := w.nodes["a"], w.nodes["b"]
	var seen *driver.Attempt
	var aggregate *cache.Blob
	a.Tamper = func(at *driver.Attempt, _ rounds.Collect, honest *cache.Blob) *cache.Blob {
		if at.Protocol == "key-switch" {
			seen, aggregate = at, honest
		}
		return honest
	}
	w.run(newJob(), "ab", func(m *machine) error {
		bits, err := m.gates("a", "b")
		if err == nil {
			err = m.expectNand(bits, "b")
		}
		if err != nil || m.self != "a" {
			return err
		}
		if seen == nil {
			return errors.New("the release was in the open")
		}
		// The combiner has the aggregate, and tries each member's key on it.
		k := a.gateKeyset()
		key, _, err := m.tfhe().recipientKey(m.ctx, k, "b")
		round := must(protocol.Release(k.ev, seen.Public(), k.public, []*schemes.PublicKey{must(key, err)}, bits))
		outcome := must(round.Finalize(func(i int) ([]byte, error) { return aggregate.Parts[i], nil }))
		for _, n := range []*node{a, b} {
			secret, _, _ := n.gateKeyset().recipientPair()
			if got, _ := outcome.Released.Read(0, secret); bytes.Equal(got, []uint8{1, 1, 1, 0}) != (n == b) {
				t.Errorf("the key of %s reads %v", n.member.Name, got)
			}
		}
		return nil
	})
}
