package engine

import (
	"errors"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
	"github.com/witan-fhe/witan/internal/backend"
)

var errNotFinite = errors.New("cuda: a value to encode is not finite at this scale")

func (r *ring) Encode(dst backend.Polys, in backend.Reals) error {
	return r.b.do(r.p.CheckReals(dst, in), func() {
		r.eachRun(r.resolve(dst), in, func(out, reals polys, values []byte) {
			args := kernels.LiftArgs{Transform: 1, Reals: reals.Base, RealScale: in.Scale, Fault: r.b.fault()}
			upload := kernels.TransferArgs{Index: r.realsIndex(in.Slots)}
			if in.MaxSquare != 0 {
				upload.Fault, upload.Largest = args.Fault, in.MaxSquare
			}
			r.copyRows(upload, reals, values, toDevice)
			if in.Slots {
				r.fft(reals, true)
				args.RealScale /= float64(r.n / 2)
			}
			half := r.workspace(out)
			r.launchLift(half, &args, nil)
			r.forwardRows(out, half)
		})
		r.b.check(backend.ErrTooLarge)
	})
}

func (r *ring) Decode(out backend.Reals, src backend.Polys) error {
	return r.b.do(r.p.CheckReals(src, out), func() {
		r.eachRun(r.resolve(src), out, func(in, reals polys, values []byte) {
			const threads = 64
			residues, limbs := r.borrow(in.basis, in.count()), in.basis.Len()
			r.inverseNTT(residues, in)
			launch(r.b, kernels.Launch{Kernel: kernels.Decode, X: r.n / threads, Y: in.count(), Threads: threads, SharedWords: threads * limbs},
				&kernels.DecodeArgs{
					Batch: r.batch(in), Src: residues.View, Dst: reals.Base, Weights: r.garnerWeights(in.basis),
					Scale: out.Scale, Limit: backend.MaxReal, LimbCount: uint64(limbs),
				})
			if out.Slots {
				r.fft(reals, false)
			}
			r.copyRows(kernels.TransferArgs{Index: r.realsIndex(out.Slots)}, reals, values, toHost)
		})
		r.b.wait()
	})
}

// eachRun cuts p and its values into runs of bounded size, and lends a row of
// reals for each polynomial of a run.
func (r *ring) eachRun(p polys, host backend.Reals, do func(run, reals polys, values []byte)) {
	step := min(max(r.b.tuning.scratchBytes/(8*r.n*(p.basis.Len()+1)), 1), maxGridRows)
	for first := 0; first < p.count(); first += step {
		count := min(step, p.count()-first)
		do(r.slice(p, first, count), r.borrow(p.basis&-p.basis, count), asBytes(host.Values[first*r.n:][:count*r.n]))
		r.b.freeScratch(0)
	}
}

// realsIndex returns where the FFT keeps each of the host's values, or null for coefficients.
func (r *ring) realsIndex(slots bool) kernels.Address {
	if !slots {
		return 0
	}
	if r.fftIndex == 0 {
		index := make([]uint32, 0, r.n)
		for _, leaf := range r.p.FFT().Leaf {
			index = append(index, leaf, leaf+uint32(r.n/2))
		}
		r.fftIndex = permanent(r.b, index)
	}
	return r.fftIndex
}

func (r *ring) fft(reals polys, inverse bool) {
	if r.fftRoots == 0 {
		r.fftRoots = permanent(r.b, r.p.FFT().Roots)
	}
	logSlots := r.logN - 1
	near := ceilDiv(logSlots, 2)
	passes := [2]struct{ low, stages int }{{near, logSlots - near}, {0, near}}
	if inverse {
		passes[0], passes[1] = passes[1], passes[0]
	}
	for _, pass := range passes {
		launch(r.b, kernels.Launch{Kernel: kernels.FFT, X: r.n / 2 >> pass.stages, Y: reals.count(), Threads: 1 << (pass.stages - 1), SharedWords: 2 << pass.stages},
			&kernels.FFTArgs{Rows: reals.Base, Roots: r.fftRoots, LogSlots: uint32(logSlots), Low: uint32(pass.low), Stages: uint32(pass.stages), Inverse: flag(inverse)})
	}
}

// garnerWeights returns, for each prime, 1/M and then −M_j/M for each lower prime
// j, where M is the product of the lower primes and M_j of those below j.
func (r *ring) garnerWeights(basis backend.Basis) kernels.Address {
	return cached(r.b, r.key(decodeTable, uint64(basis)), func() kernels.Address {
		var weights []kernels.Factor
		for i := range basis.All() {
			q, lower := r.p.Primes[i], basis&backend.Span(0, i)
			weight := backend.InvMod(r.p.Product(lower, q), q)
			weights = append(weights, factor(weight, q))
			for j := range lower.All() {
				weights = append(weights, factor(negate(weight, q), q))
				weight = backend.MulMod(weight, r.p.Primes[j], q)
			}
		}
		return table(r.b, weights)
	})
}
