package runs

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/store/cache"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/transport"
)

type tapped struct {
	transport.Transport
	n *node
}

type tappedStream struct {
	transport.Stream
	see func([]byte) error
}

func (t tapped) Dial(ctx context.Context, name string) (transport.Stream, error) {
	s, err := t.Transport.Dial(ctx, name)
	if err != nil {
		return nil, err
	}
	return tappedStream{s, t.n.w.tap(t.n.member.Name, name)}, nil
}

func (s tappedStream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	if broken := s.see(p[:n]); broken != nil {
		return 0, errors.Join(broken, s.Close())
	}
	return n, err
}

// inputSize is that of the input of machine.integers.
func inputSize() int {
	setting := schemes.Setting{Preset: must(schemes.PresetByName(schemes.SumPreset)), Parties: 3}
	return must(must(setting.BFV(smallPrime, setting.Preset.TopLevel())).Encrypt()).Size()
}

// bulky sums an input of b's that has many parts.
func bulky(parts int) program {
	return func(m *machine) error {
		if err := m.use(schemes.SumPreset, false); err != nil {
			return err
		}
		meta, one := m.integers()
		cts, err := m.Sum(m.ctx, m.next(), letters("b"), slices.Repeat(inputsOf(meta), parts), func() ([]*schemes.Ciphertext, []*protocol.Witness, error) {
			var all []*schemes.Ciphertext
			for range parts {
				all = append(all, encrypted(one)...)
			}
			return all, nil, nil
		})
		if err != nil {
			return err
		}
		return m.expect(value{meta, cts[parts-1]}, m.members, 2, 4, 6)
	}
}

func TestBrokenTransfersResume(t *testing.T) {
	w := idleWorld(t, 2, 2)
	var breaks atomic.Int64
	// No stream lasts long enough to bring a whole share, or a whole sum.
	w.tap = func(_, _ string) func([]byte) error {
		left := inputSize() * 7 / 2
		return func(read []byte) error {
			if left -= len(read); left >= 0 {
				return nil
			}
			breaks.Add(1)
			return errors.New("the line broke")
		}
	}
	for _, n := range w.nodes {
		n.start()
	}
	w.ceremony().run(newJob(), "ab", bulky(6))
	if attempts := len(w.nodes["b"].gave("input")); breaks.Load() < 2 || attempts != 1 {
		t.Errorf("%d transfers broke, in %d attempts", breaks.Load(), attempts)
	}
}

// The clock here is virtual.
func TestDeadlinesFollowProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := idleWorld(t, 3, 3)
		w.tap = func(dialer, peer string) func([]byte) error {
			return func(read []byte) error {
				if dialer == "b" || peer == "b" {
					time.Sleep(time.Second * time.Duration(len(read)) / time.Duration(inputSize()))
				}
				return nil
			}
		}
		for _, n := range w.nodes {
			n.start()
		}
		w.ceremony()
		job, began := newJob(), time.Now()
		job.Timeout = 5 * time.Second
		w.run(job, "abc", bulky(40))
		if took, attempts := time.Since(began), len(w.nodes["b"].gave("input")); took < 80*time.Second || attempts != 1 {
			t.Errorf("it took %v, and %d attempts", took, attempts)
		}

		// One who is connected and does nothing is named, also away from the combiner.
		job = newJob()
		job.Timeout = 5 * time.Second
		w.nodes["b"].hangAtShare("decrypt")
		stuck := w.begin(letters("b"), w.running(job, adding("abc", "")))
		for name, err := range w.begin(letters("ac"), w.running(job, adding("abc", "")))() {
			if !hasParties(err, func(e *driver.NoQuorumError) []string { return e.Parties }, "b") {
				t.Errorf("%s ended with %v", name, err)
			}
		}
		w.nodes["b"].stop()
		stuck()
	})
}

func TestAStoredBlobOfUnknownSizeArrivesWhole(t *testing.T) {
	w, job := newWorld(t, 2, 2).ceremony(), newJob()
	job.Timeout = 10 * time.Second
	blob, scope := cache.BlobOf(make([]byte, 2_500_000)), cache.JobScope(0, job.ID)
	must(0, w.nodes["a"].Cache.Put(scope, blob, false))
	w.run(job, "b", func(m *machine) error {
		o := driver.Order{Label: scope, Digest: blob.Digest, Limit: 1 << 30, Sources: letters("a")}
		_, err := m.Collective.(*collective).Obtain(m.ctx, o, driver.Wait{})
		return err
	})
}
