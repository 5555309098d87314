package runs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/party/internal/driver"
	"github.com/witan-fhe/witan/party/internal/store/cache"
)

// parcelOf is more than one part of one letter.
func parcelOf(letter byte) []byte { return bytes.Repeat([]byte{letter}, parcelPart+1) }

// handing has b give a derived parcel to a and c, in each of two steps.
func handing(letter byte) program {
	return func(m *machine) error {
		d := compute.Delivery{Owners: letters("abc"), Shares: true, Parcels: []compute.Parcel{{From: "b", To: letters("ac"), Size: parcelPart + 1, Derived: true}}}
		for range 2 {
			own := parcelOf(letter)
			got, err := m.Deliver(m.ctx, m.next(), d, func() ([]byte, error) { return own, nil })
			if clear(own); err != nil {
				return err
			}
			if m.self != "b" && !bytes.Equal(got[0], parcelOf(letter)) {
				return fmt.Errorf("got %d other bytes", len(got[0]))
			}
		}
		return nil
	}
}

// cutPower restarts a node without those files of a job that did not wait for the disk.
func (n *node) cutPower(job Job) {
	n.stop()
	for _, path := range must(filepath.Glob(n.Cache.Path(cache.JobScope(0, job.ID), "*"))) {
		if !strings.HasPrefix(filepath.Base(path), "input-") {
			must(0, os.Remove(path))
		}
	}
	n.start()
}

func TestDerivedParcelsOutliveAPowerCut(t *testing.T) {
	w, job := newWorld(t, 3, 3).ceremony(), newJob()
	w.run(job, "abc", handing('x'))
	w.nodes["c"].cutPower(job)
	w.run(job, "c", handing('x'))
	for _, names := range []string{"bc", "abc"} {
		for _, name := range letters(names) {
			w.nodes[name].cutPower(job)
		}
		w.run(job, "abc", handing('x'))
	}
}

func TestASenderShowsNoSecondParcelForAStep(t *testing.T) {
	w, job := newWorld(t, 3, 3).ceremony(), newJob()
	job.Timeout = 2 * time.Second
	w.run(job, "abc", handing('x'))
	b := w.nodes["b"]
	b.cutPower(job)
	if err := w.running(job, handing('y'))(b); !errors.Is(err, errLostPart) {
		t.Errorf("with the others' certificates: %v", err)
	}
	for _, n := range w.nodes {
		n.cutPower(job)
	}
	errs := w.begin(letters("abc"), w.running(job, handing('y')))()
	if !hasParties(errs["b"], func(e *driver.MissingInputError) []string { return e.Parties }, "b") || errs["a"] == nil {
		t.Errorf("b gave a second parcel: %v", errs)
	}
}

func TestRule5NoParcelIsShownUntilAllHaveCommitted(t *testing.T) {
	w, job := newWorld(t, 3, 3).ceremony(), newJob()
	a, b, held := w.nodes["a"], w.nodes["b"], make(chan struct{})
	w.nodes["c"].hook(nil, func(Event) error { <-held; return nil })
	wait := w.begin(letters("abc"), w.running(job, func(m *machine) error {
		d := compute.Delivery{Owners: letters("abc"), Shares: true}
		for _, from := range letters("bc") {
			d.Parcels = append(d.Parcels, compute.Parcel{From: from, To: letters("a"), Size: 1})
		}
		_, err := m.Deliver(m.ctx, 0, d, func() ([]byte, error) { return []byte(m.self), nil })
		return err
	}))
	a.await("had b's commitment", func() bool { return len(b.gave("input")) > 0 && slices.Equal(a.Progress(job.ID).Awaited, letters("c")) })
	q := driver.Request{Kind: driver.WantBlob, Label: cache.JobScope(0, job.ID), Digest: cache.BlobOf([]byte("b"), make([]byte, len(digest{}))).Digest}
	if _, err := a.ask(w.ctx, "b", q); !refused(err) {
		t.Errorf("b showed its parcel early: %v", err)
	}
	close(held)
	w.succeed(wait)
	if got, err := a.ask(w.ctx, "b", q); string(got) != "b" {
		t.Errorf("afterwards it showed %q: %v", got, err)
	}
}
