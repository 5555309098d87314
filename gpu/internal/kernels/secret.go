package kernels

import (
	"slices"
	"unsafe"
)

// Secret reports whether a kernel's arguments may hold the key of a secret stream. It errs towards yes.
func (k Kernel) Secret(args []byte) bool {
	switch k {
	case CopyRows, Decode, FFT, LiftMany, LiftSpread, NTTForwardColumns, NTTForwardRows, NTTForwardRowsFine, NTTInverseColumns, NTTInverseRows,
		Pack, Signal, Sum, SumFew, SumFewInverseFine, SumInverseFine, SumInverseRows, Tensor, TensorSum, Unpack:
		return false
	case Eval, EvalDense, EvalFine, EvalShares:
		a := (*EvalArgs)(unsafe.Pointer(&args[0]))
		return slices.ContainsFunc(a.Terms[:a.TermCount], func(t Term) bool { return t.X.Kind == Uniform || t.Y.Kind == Uniform })
	case KeySwitch, KeySwitchFew, KeySwitchLarge:
		a := (*KeySwitchArgs)(unsafe.Pointer(&args[0]))
		return a.Key[0].Kind == Uniform || a.Key[1].Kind == Uniform
	case LiftFlood, LiftIntegers, LiftScaled, LiftSmall, LiftStrips:
		a := (*LiftArgs)(unsafe.Pointer(&args[0]))
		return a.Redraw != Draw{} || a.Undrawn != Operand{}
	}
	return true
}
