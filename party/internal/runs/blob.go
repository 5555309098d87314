package runs

import (
	"context"
	"crypto/sha256"
	"runtime"

	"golang.org/x/sync/errgroup"
)

type digest = [32]byte

// blob is a share, an aggregate, an input or a key, in the parts in which it
// travels. It never changes once it has its digest.
type blob struct {
	parts  [][]byte
	digest digest
	// file is where an input of this node's is already stored.
	file string
}

// digestOf hashes the hashes of a blob's parts, so that parts can be hashed in
// parallel, and one by one as they arrive.
func digestOf(hashes []digest) digest {
	h := sha256.New()
	h.Write([]byte("witan/runs/blob"))
	for i := range hashes {
		h.Write(hashes[i][:])
	}
	return digest(h.Sum(nil))
}

func blobOf(parts ...[]byte) *blob {
	hashes := make([]digest, len(parts))
	for i, part := range parts {
		hashes[i] = sha256.Sum256(part)
	}
	return &blob{parts: parts, digest: digestOf(hashes)}
}

// makeBlob makes and hashes several parts at once.
func makeBlob(ctx context.Context, count int, part func(i int) ([]byte, error)) (*blob, error) {
	parts, hashes := make([][]byte, count), make([]digest, count)
	err := each(ctx, count, runtime.GOMAXPROCS(0), func(_ context.Context, i int) (err error) {
		parts[i], err = part(i)
		hashes[i] = sha256.Sum256(parts[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	return &blob{parts: parts, digest: digestOf(hashes)}, nil
}

// fillBlob is makeBlob for parts of known sizes.
func fillBlob(ctx context.Context, sizes []int, fill func(i int, part []byte) error) (*blob, error) {
	return makeBlob(ctx, len(sizes), func(i int) ([]byte, error) {
		part := make([]byte, sizes[i])
		return part, fill(i, part)
	})
}

func (b *blob) sizes() []int {
	sizes := make([]int, len(b.parts))
	for i, part := range b.parts {
		sizes[i] = len(part)
	}
	return sizes
}

// each calls f for 0 to n-1 in order, at most limit at once, until one fails.
func each(ctx context.Context, n, limit int, f func(ctx context.Context, i int) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(limit)
	for i := range n {
		g.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return f(ctx, i)
		})
	}
	return g.Wait()
}
