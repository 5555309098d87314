//go:build cuda

package cuda

import (
	"bytes"
	"errors"
	"slices"
	"unsafe"
)

// graph is a sequence of kernels and their grids.
type graph struct {
	uses   int
	native *nativeGraph // nil until it has come up often enough
	// args are those that the nodes have. The secret ones are zeros.
	args []byte
	// launches are the nodes, and secret has a bit for each that holds a secret now.
	launches []nativeLaunch
	secret   uint32
	// urgent says that the next operation has run aside, and so waits for the host to send this one.
	urgent bool
}

const (
	// graphUses is the use at which a sequence gets a graph. Making one takes as long as some tens of launches.
	graphUses = 3
	// maxGraphs bounds the sequences that are counted or kept.
	maxGraphs = 512
)

// graph returns that of the launches that are held back, or nil. The same ones at another place after a wait get their own,
// since they are likely to have other arguments.
func (d *driver) graph(l *lane) (*graph, error) {
	q := &d.queue
	var room [2 + maxNodes*int(unsafe.Sizeof(nativeLaunch{}))]byte
	name := append(append(room[:0], byte(q.flushes), byte(l.signal.Host)), unsafe.Slice((*byte)(unsafe.Pointer(&q.held[0])), len(q.held)*int(unsafe.Sizeof(q.held[0])))...)
	g := q.graphs[string(name)]
	if g == nil {
		if q.graphs == nil || len(q.graphs) == maxGraphs {
			if err := d.forgetGraphs(); err != nil {
				return nil, err
			}
		}
		g = new(graph)
		q.graphs[string(name)] = g
	}
	if q.last = g; l.busy && !g.urgent { // Behind other work, a graph starts later than single launches do.
		return nil, nil
	}
	if g.uses++; g.uses == graphUses {
		// The graph that is recorded keeps its arguments for good, so it gets zeros.
		g.args, g.launches = make([]byte, len(q.args)), slices.Clone(q.held)
		native, err := d.record(q.held, g.args)
		if q.broken = err != nil; !q.broken {
			g.native = native
		}
	}
	if g.native == nil {
		return nil, nil
	}
	return g, nil
}

// changed returns a bit for each launch whose node has other arguments, and notes what the nodes will have after their replay.
func (q *queue) changed(g *graph) (changed uint32) {
	end := len(q.args)
	for i := len(q.held) - 1; i >= 0; i-- {
		start := int(q.held[i].offset)
		args, old := q.args[start:end], g.args[start:end]
		if end = start; q.secret>>i&1 == 1 {
			clear(old)
		} else if !bytes.Equal(args, old) {
			copy(old, args)
		} else {
			continue
		}
		changed |= 1 << i
	}
	return changed
}

// eraseSecrets takes them out of the graphs that have been launched.
func (d *driver) eraseSecrets() (err error) {
	q := &d.queue
	for _, g := range q.unerased {
		err = errors.Join(err, d.erase(g.native, g.launches, g.secret))
	}
	q.unerased = q.unerased[:0]
	return err
}

func (d *driver) forgetGraphs() error {
	err := d.eraseSecrets()
	for _, g := range d.queue.graphs {
		if g.native != nil {
			err = errors.Join(err, d.forget(g.native))
		}
	}
	d.queue.graphs = map[string]*graph{}
	return err
}
