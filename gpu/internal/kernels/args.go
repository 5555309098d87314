package kernels

import "unsafe"

// These types mirror the structs of the same names in the .cuh files, field for
// field; the comments are there. The emulator checks that the sizes agree.

// Limits of one launch.
const (
	// MaxArgs is the most bytes of arguments.
	MaxArgs     = 2048
	MaxNoise    = 4
	MaxTerms    = 5
	MaxSummands = 32
	FewSummands = 6
	BabyThreads = 128
	ParkedSteps = 8
	MaxWarps    = 16
	MaxExtended = 24
	// BabyWords is the shared memory for a warp of baby_steps.
	BabyWords = SlabWords + 128*ParkedSteps + 128
	// SlabWords is the shared memory for a chunk, and TileWords for a tile and its roots in both directions.
	SlabWords = 288
	TileWords = 2304 + 1024
)

// NoDiagonal is the place of a missing one.
const NoDiagonal = 1<<64 - 1

// Values of Prime.Tidying.
const (
	Never = iota
	EachRound
	EachStage
)

// Values of the fault word.
const (
	OutOfRange = iota + 1
	NotFinite
)

// Values of Operand.Kind.
const (
	Absent = iota
	Stored
	Uniform
	Public
)

// Values of EvalArgs.Start.
const (
	FromZero = iota
	FromCanonical
	FromHalfway
)

// Bits of BabyProduct.Flags.
const (
	Keyed = 1 << iota
	FirstOfStep
	LastOfStep
	LastOfGroup
	Kept
)

// Values of Source.State.
const (
	Scaled = iota
	Coefficients
	Halfway
	Undrawn
)

type Factor struct{ Value, Shoup uint64 }

type Prime struct {
	Q, Barrett      uint64
	Word            Factor
	ShoupOne        uint64
	Inverse         float64
	Bits            uint32
	Tidying, Narrow uint16
	RowRoots        Address
}

// MaxSmall bounds the size of small noise.
const MaxSmall = 21

type PrimeTables struct {
	Prime
	ColumnRoots   [2][256]Factor
	SmallProducts [256]uint64
}

type Batch struct {
	Primes      Address
	LogN, Count uint32
	Limbs       [64]uint8
}

type View struct {
	Base          Address
	Stored        uint64
	Stride, Count uint32
}

type Stream struct {
	Key   [32]byte
	First uint64
}

type Operand struct {
	Kind, Repeat uint32
	Polys        View
	Galois       Address
	GaloisCount  uint64
}

// UniformOperand puts the stream where a stored operand has its fields: in C++ they form a union.
func UniformOperand(kind uint32, s Stream, repeat uint32) Operand {
	o := Operand{Kind: kind, Repeat: repeat}
	*(*Stream)(unsafe.Pointer(&o.Polys)) = s
	return o
}

type PassArgs struct {
	Batch    Batch
	Dst, Src View
	Scale    Address
	Halfway  uint64
	Noise    Integers
}

type Term struct {
	X, Y              Operand
	Scale, Only       Address
	OnlyCount, Negate uint32
}

type Wipe struct {
	Words Address
	Count uint64
}

type EvalArgs struct {
	Batch                Batch
	Dst                  [2]View
	Src                  View
	Start, Scatter       uint32
	Wipes                [2]Wipe
	TermCount            uint32
	SummandCount, Summed uint16
	Invert               uint32
	Each, Early          uint16
	Terms                [MaxTerms]Term
}

// SummandsPerTerm is how many summands fit the room of one term.
const SummandsPerTerm = int(unsafe.Sizeof(Term{}) / unsafe.Sizeof(View{}))

// Summands returns the room after the last term.
func (a *EvalArgs) Summands() []View {
	return (*[MaxTerms * SummandsPerTerm]View)(unsafe.Pointer(&a.Terms))[int(a.TermCount)*SummandsPerTerm:]
}

type Draw struct {
	Dst                Address
	Distribution, Bits uint32
	Stream             Stream
}

type NoiseArgs struct {
	LogN, Count uint32
	Draws       [MaxNoise]Draw
}

type Source struct {
	Polys               View
	State, Repeat       uint32
	Digits              Address
	Primes              uint64
	DigitCount, SkipOwn uint32
	Pre, Weights        Address
	WeightStride        uint64
	Noise               Integers
}

type Integers struct {
	Words, Scale Address
	Rows, Negate uint32
}

type LiftArgs struct {
	Batch                  Batch
	Dst                    View
	Transform              uint64
	Source                 Source
	Reals                  Address
	RealScale              float64
	Fault                  Address
	NoiseCount             uint64
	Noise                  [MaxNoise]Integers
	Redraw                 Draw
	Undrawn                Operand
	NegateUndrawn          uint64
	PrimesEach, PrimeCount uint32
}

type Target struct {
	Q, Overflow    uint64
	Inverse, Prime uint32
	_              uint64
}

type SourceRow struct {
	Row             Address
	Fraction, Shift uint32
}

type Targets struct {
	Digit          uint64
	Count, Sources uint32
	Targets        [4]Target
	Rows           [MaxExtended]SourceRow
	Weights        [MaxExtended / 4][2][32][2]uint64
}

type SpreadArgs struct {
	Batch  Batch
	Dst    View
	Source Source
}

type ExtendArgs struct {
	Batch              Batch
	Dst, Src           View
	Groups             Address
	DigitCount, Repeat uint32
	Transform, Width   uint32
}

type KeySwitchArgs struct {
	Batch                   Batch
	Dst, Extended, Src      View
	Add                     [2]View
	Key                     [2]Operand
	Digits, Divide, Negated Address
	Special, Gone, Crowded  uint64
	DigitCount, Group       uint32
	KeySlabs                [2]uint32
	Prefetch, Scatter       uint32
}

type BabyProduct struct {
	Key             View
	Second          Operand
	Galois, Inverse uint32
	Pair, Digit     uint32
	Flags, _        uint32
}

type BabyStepsArgs struct {
	Batch                         Batch
	Dst, Src, Extended, Diagonals View
	Products, Places, Digits      Address
	Raise, Restore                [2]Address
	Special, Run                  uint64
	StepCount, GiantCount         uint32
	DigitCount, KeptBatches       uint32
	Kept                          Address
	Filled                        uint64
}

type InterleaveArgs struct {
	Batch         Batch
	Dst, Src      View
	First, LogRun uint32
}

type SumArgs struct {
	SumHead
	Summands [MaxSummands]View
}

type FewArgs struct {
	SumHead
	Summands [FewSummands]View
}

// Few returns the start of the arguments.
func (a *SumArgs) Few() *FewArgs { return (*FewArgs)(unsafe.Pointer(a)) }

type SumHead struct {
	Batch           Batch
	Dst             View
	Count, Streamed uint16
	Negate          uint32
	Second          View
	Factors         [2]View
}

type TensorArgs struct {
	Batch   Batch
	Dst     View
	Factors [2]View
}

type Multiple struct {
	Pairs View
	Scale Address
}

type TensorSumArgs struct {
	First                  TensorArgs
	Constant               Address
	MoreCount, AddendCount uint32
	More                   [5][2]View
	Addends                [14]Multiple
}

type DotArgs struct {
	Batch Batch
	X     View
	Y     Operand
	Out   Address
	Parts uint64
}

type TransferArgs struct {
	Batch               Batch
	Polys               View
	Host, Index, Fault  Address
	FirstRow, LimbCount uint32
	ToHost              uint64
	Largest             float64
}

type PackArgs struct {
	Rows       TransferArgs
	BitsBefore [66]uint32
}

type FillArgs struct {
	Dst, Src       Address
	Words, Pattern uint64
}

type SignalArgs struct {
	Count, Host Address
	Publish     uint64
}

type FFTArgs struct {
	Rows, Roots                    Address
	LogSlots, Low, Stages, Inverse uint32
}

type DecodeArgs struct {
	Batch        Batch
	Src          View
	Dst, Weights Address
	Scale, Limit float64
	LimbCount    uint64
}

type ProjectArgs struct {
	Batch  Batch
	Poly   View
	Stream Stream
	Words  Address
}

type LimbSumsArgs struct {
	Batch       Batch
	Src         View
	Values, Out Address
}

type AddLimbsArgs struct {
	Batch          Batch
	Dst, Src       View
	Weights        Address
	SrcPrimes      uint64
	SrcLogN, First uint32
	Width          uint64
}

type AddRowsArgs struct {
	Batch     Batch
	Dst, X, Y View
	Weights   Address
}

type ColumnsArgs struct {
	Batch        Batch
	Matrix       View
	Out, Columns Address
	Count        uint64
}

type HashNodesArgs struct{ Tree Address }
