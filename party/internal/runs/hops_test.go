package runs

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/bfv"
)

// chaining multiplies the integers of a by those of b, and releases the sum of the slots.
func chaining(m *machine) error {
	if err := m.use(schemes.SumPreset, false); err != nil {
		return err
	}
	fresh, encrypt := m.integers()
	first, err := m.Hop(m.ctx, m.next(), compute.Hop{Part: compute.Part{Owner: "a", Inputs: inputsOf(fresh)}, Reader: "b"}, encrypt)
	if err != nil {
		return err
	}
	plain := must(m.ev.Setting().BFV(smallPrime, fresh.Level()))
	end := must(must(must(fresh.Mul(plain)).Add(fresh)).Truncate(1, 1))
	product := []protocol.Input{{Meta: end, Products: []protocol.Product{{Source: 0}}}}
	cts, err := m.Hop(m.ctx, m.next(), compute.Hop{Part: compute.Part{Owner: "b", Inputs: product}}, func() ([]*schemes.Ciphertext, []*protocol.Witness, error) {
		m.encrypted++
		n := uint64(fresh.Slots()) // Every slot then opens to the sum, and not the mean.
		w := protocol.NewWitness()
		w.Factors = []*schemes.Plaintext{must(bfv.Encode(m.ev, plain, []uint64{2 * n, 4 * n, 6 * n}))}
		zero := must(m.ev.EncryptWithSeed(must(bfv.Encode(m.ev, plain, nil)), m.keys.Public, &w.Seed))
		sum := must(m.ev.Add(must(m.ev.MulPlain(first[0], w.Factors[0])), zero))
		return []*schemes.Ciphertext{must(m.ev.Truncate(sum, 1, 1))}, []*protocol.Witness{w}, nil
	})
	v, err := m.first(end, cts, err)
	if err != nil {
		return err
	}
	return m.expect(v, m.members, 28, 28)
}

func TestOnlyItsReaderFetchesAHop(t *testing.T) {
	w := newWorld(t, 3, 3).ceremony()
	w.run(trusting(), "abc", chaining)
	job := newJob()
	w.run(job, "abc", chaining)
	for name, n := range w.nodes {
		scope := cache.JobScope(0, job.ID)
		first := must(cache.ReadBlob(w.ctx, w.nodes["a"].Cache.Path(scope, "input-0")))
		if has := n.Cache.Get(w.ctx, scope, first.Digest) != nil; has != (name != "c") {
			t.Errorf("%s holds the first hop: %v", name, has)
		}
	}
}

func TestTheLastOwnerMayLeaveAtTheDecryption(t *testing.T) {
	w := newWorld(t, 2, 3).ceremony()
	for _, job := range []Job{newJob(), trusting()} {
		down := w.crashAt("b", job, PhaseDecrypt, chaining)
		others := w.begin(letters("ac"), w.running(job, chaining))
		down()
		w.succeed(others)
		w.nodes["b"].hook(nil, nil)
		w.nodes["b"].start()
	}
}

// Only those who sign a run hold its owners to their inputs, so an end without the first owner could be given twice.
func TestNoChainEndsWithoutItsFirstOwner(t *testing.T) {
	w, job := newWorld(t, 2, 2).ceremony(), newJob()
	job.Timeout = time.Second
	errs := w.begin(letters("ab"), w.running(job, func(m *machine) error {
		if err := m.use(schemes.SumPreset, false); err != nil {
			return err
		}
		fresh, encrypt := m.integers()
		_, err := m.Hop(m.ctx, 0, compute.Hop{Part: compute.Part{Owner: "b", Inputs: inputsOf(fresh)}, Reader: "a"}, encrypt)
		if err == nil && m.self == "a" {
			_, err = m.Hop(m.ctx, 1, compute.Hop{Part: compute.Part{Owner: "a", Inputs: inputsOf(fresh)}}, encrypt)
		}
		return err
	}))()
	if !hasParties(errs["a"], func(e *driver.MissingInputError) []string { return e.Parties }, "b") {
		t.Errorf("a ended the chain by itself: %v", errs["a"])
	}
}

func TestAHopAndItsSecretOutliveRestarts(t *testing.T) {
	w, job := newWorld(t, 2, 2).ceremony(), newJob()
	var mu sync.Mutex
	secrets := map[[32]byte]bool{}
	encrypted := 0
	for range 2 {
		w.run(job, "ab", func(m *machine) error {
			first, second := must(m.Secret(m.ctx, m.next())), must(m.Secret(m.ctx, m.next()))
			err := chaining(m)
			mu.Lock()
			defer mu.Unlock()
			encrypted, secrets[*first], secrets[*second] = encrypted+m.encrypted, true, true
			return err
		})
		w.nodes["a"].restart()
		w.nodes["b"].restart()
	}
	if encrypted != 2 || len(secrets) != 4 {
		t.Errorf("two owners made %d hops, and had %d distinct secrets", encrypted, len(secrets))
	}
}

func TestAnOwnerAnswersOneSourceOnly(t *testing.T) {
	w, job := newWorld(t, 2, 2).ceremony(), newJob()
	w.run(job, "ab", chaining)
	// The second owner meets its step again, after other hops than before.
	errs := w.begin(letters("b"), w.running(job, func(m *machine) error {
		if err := m.use(schemes.SumPreset, false); err != nil {
			return err
		}
		fresh, _ := m.integers()
		end := must(fresh.Truncate(1, 1))
		ctx, cancel := context.WithTimeout(m.ctx, 10*time.Second) // The refusal needs no other member.
		defer cancel()
		_, err := m.Hop(ctx, 1, compute.Hop{Part: compute.Part{Owner: "b", Inputs: inputsOf(end)}}, nil)
		return err
	}))()
	if !errors.Is(errs["b"], errLostPart) {
		t.Errorf("b offered its hop for another source: %v", errs["b"])
	}
}

func TestAnOwnerThatHasLostItsHopEndsTheJob(t *testing.T) {
	w, job := newWorld(t, 2, 2).ceremony(), newJob()
	w.run(job, "ab", chaining)
	if err := os.Remove(w.nodes["b"].Cache.Path(cache.JobScope(0, job.ID), "input-1")); err != nil {
		t.Fatal(err)
	}
	w.nodes["b"].restart()
	if errs := w.begin(letters("b"), w.running(job, chaining))(); !errors.Is(errs["b"], errLostPart) {
		t.Errorf("b went on with other masks than it had signed for: %v", errs["b"])
	}
}
