package compute

import (
	"cmp"
	"slices"
	"time"

	"github.com/witan-fhe/witan/jobs/compute/internal/circuit"
	"github.com/witan-fhe/witan/protocol"
	"github.com/witan-fhe/witan/schemes"
	"github.com/witan-fhe/witan/schemes/tfhe"
)

// Estimate is what a run is expected to cost the whole group, with the keys that it must make.
// It assumes that only the combiner listens, so that every byte passes its link, and that nothing is retried.
type Estimate struct {
	// Likely is for a program that repeats at most [LikelyRepeats] times, and makes no
	// release that it may well do without. Most is for all that the plan allows.
	Likely Load `json:"likely"`
	Most   Load `json:"most"`
	// Memory and MostMemory are about the peak size of a node that computes, besides its data, under each load.
	Memory     int64 `json:"memory"`
	MostMemory int64 `json:"most_memory"`
	// Keys has an entry for each of the plan's presets.
	Keys []KeyLoad `json:"keys"`
}

// LikelyRepeats is about the number of steps in which Newton's method converges.
const LikelyRepeats = 6

// Load is the work of some runs, in terms that depend on no network.
type Load struct {
	// Bytes is what all nodes send together.
	Bytes int64 `json:"bytes"`
	// Delays counts the messages for which the group waits one after another.
	Delays int64 `json:"delays"`
	// Computing is a rough figure for one processor core at each node.
	Computing time.Duration `json:"computing_ns"`
}

// KeyLoad is what all nodes send to make the keys of one preset that the group lacks.
type KeyLoad struct {
	Preset string `json:"preset"`
	// Bytes is zero if they all exist.
	Bytes int64 `json:"bytes"`
}

// Time returns how long the load takes if each party's link has that bandwidth and one-way delay.
// The combiner first takes a round's bytes in and then gives them out, so its two directions add up.
func (l Load) Time(bitsPerSecond float64, latency time.Duration) time.Duration {
	return duration(l.Computing.Seconds() + 8*float64(l.Bytes)/bitsPerSecond + float64(l.Delays)*(latency+handling).Seconds())
}

func duration(seconds float64) time.Duration { return time.Duration(min(seconds, 9e9) * 1e9) }

func (l *Load) add(other Load, times int64) {
	l.Bytes, l.Delays = l.Bytes+times*other.Bytes, l.Delays+times*other.Delays
	l.Computing = duration(l.Computing.Seconds() + float64(float64(times)*other.Computing.Seconds()))
}

// These were fitted to simulations with several delays.
const (
	// sharedDelays is the messages of a run that adds up shares or inputs. handedDelays is those
	// of one that hands inputs on whole, and fixedDelays those that start and end a job.
	sharedDelays, handedDelays, fixedDelays = 9, 8, 5
	// provedDelays is what proofs add to a run.
	provedDelays = 4
	// handling is what a node takes to check, store and answer a message.
	handling = 6 * time.Millisecond
	// keyTime is the seconds that a node computes for each byte of its share of a key.
	keyTime = 40e-9
	// idleMemory is the size of a node before a job. Garbage adds about half to what the job holds.
	idleMemory = 55 << 20
	// keysAtOnce is how many keys a node makes at the same time.
	keysAtOnce = 4
)

// summed returns the bytes that all nodes send to add up shares of one size. The participants
// send theirs to the combiner. Each reader gets the sum, and the combiner's own share to check it by.
func summed(size int64, participants, readers int, combinerGives bool) int64 {
	if combinerGives {
		return size * int64(participants-1+2*readers)
	}
	return size * int64(participants+readers)
}

func (s Setting) threshold() int { return cmp.Or(s.Threshold, len(s.Members)) }

// evaluators counts the members besides the combiner who compute on ciphertexts.
func (s Setting) evaluators() int {
	if s.TrustCombiner {
		return 0
	}
	return len(s.Members) - 1
}

// loadOf returns the load of one evaluation, keys aside.
func (s Setting) loadOf(c circuit.Cost) Load {
	l := Load{
		Bytes:  summed(c.Shares, s.threshold(), 0, true) + 2*(c.Shares*int64(len(s.Members)-1)-c.Unread),
		Delays: c.SharedRuns*sharedDelays + c.HandedRuns*handedDelays, Computing: duration(c.Seconds),
	}
	if c.InputProofs.Bytes > 0 {
		l.add(s.proofLoad(c), 1)
	}
	combiner := cmp.Or(s.Combiner, s.Members[0])
	if c.Route == circuit.Summed {
		l.Bytes += summed(circuit.Busiest(c.Sent), len(c.Sent), s.evaluators(), c.Sent[combiner] > 0)
		return l
	}
	for owner, bytes := range c.Sent {
		switch {
		case c.Route == circuit.InTurn || s.TrustCombiner && owner != combiner:
			l.Bytes += bytes
		default:
			l.Bytes += bytes * int64(s.evaluators())
		}
	}
	return l
}

// proofLoad returns what proofs add to one evaluation.
func (s Setting) proofLoad(c circuit.Cost) Load {
	proofs, runs, hops := c.InputProofs, c.SharedRuns, 0.0
	switch c.Route {
	case circuit.Summed:
		runs--
	case circuit.InTurn: // Each verifier needs the ciphertexts too. An end goes to all anyway.
		for _, bytes := range c.Sent {
			hops += float64(bytes)
		}
	default:
	}
	proofs.Add(runs*int64(s.threshold()), circuit.KeyBits(c.Needs.Preset)+c.ShareBits/max(runs, 1))
	l := s.verifying(proofs, c.SharedRuns+c.HandedRuns)
	l.Bytes += int64(hops) * int64(max(s.verifiers()-1, 0))
	return l
}

// verifiers counts the nodes to which a proof goes: a threshold of members, among whom its prover may be.
func (s Setting) verifiers() int { return min(s.threshold(), len(s.Members)-1) }

// verifying returns the load of the proofs of so many runs. A node takes twice as long to make one as to verify it.
func (s Setting) verifying(p circuit.Proofs, runs int64) Load {
	return Load{int64(p.Bytes) * int64(s.verifiers()), runs * provedDelays, duration(p.Seconds * (1 + 2/float64(s.threshold())))}
}

// Stock tells which keys a group has made already.
type Stock interface {
	// HasKeyset reports whether the job's keyset of a preset exists.
	HasKeyset(preset string) bool
	// Lacks returns those of some evaluation keys that do not exist.
	Lacks(Needs) Needs
}

// firstKeys is the stock that every group has once its nodes are ready.
type firstKeys struct{}

func (firstKeys) HasKeyset(preset string) bool { return preset == schemes.SumPreset }
func (firstKeys) Lacks(needs Needs) Needs      { return needs }

// Reestimate sets the plan's Estimate for a group that has these keys. [NewPlan] assumes
// that it has only its first. The plan must come from there, and not from its JSON.
func (p *Plan) Reestimate(stock Stock) {
	held := p.likelyMemory
	for _, n := range p.certain {
		held += n.Memory()
	}
	e := Estimate{Likely: p.likely, Most: p.most, Memory: idleMemory + held*3/2, MostMemory: idleMemory + p.Memory*3/2}
	for _, name := range p.Presets {
		most := p.keyLoad(name, p.needs, stock)
		e.Likely.add(p.keyLoad(name, p.certain, stock), 1)
		e.Most.add(most, 1)
		e.Keys = append(e.Keys, KeyLoad{name, most.Bytes})
	}
	e.Likely.Delays, e.Most.Delays = e.Likely.Delays+fixedDelays, e.Most.Delays+fixedDelays
	p.Estimate = e
}

// keyLoad returns the load of making a preset's keys among needs, as far as they are not in stock.
func (p *Plan) keyLoad(preset string, needs []*Needs, stock Stock) (l Load) {
	s, all := p.setting, len(p.setting.Members)
	makeKey := func(size, runs, participants, readers int) {
		l.add(Load{summed(int64(size), participants, readers, true), int64(runs) * sharedDelays, duration(float64(size) * keyTime)}, 1)
	}
	if gates, err := tfhe.PresetByName(preset); err == nil && !stock.HasKeyset(preset) {
		products := protocol.CeremonyProducts(gates)
		for round, size := range protocol.CeremonySizes(gates) {
			readers := all - 1
			if slices.Contains(products, round) {
				readers = 0
			}
			makeKey(size, 1, all, readers)
		}
	}
	i := slices.IndexFunc(needs, func(n *Needs) bool { return n.Preset.Name() == preset })
	if i < 0 {
		return l
	}
	lacking, public := stock.Lacks(*needs[i]), needs[i].Preset.PublicKeySize()
	// prove adds the proofs of so many runs, with those bits beside the key's.
	prove := func(runs, participants int, bits int64) {
		if p.Proved {
			var proofs circuit.Proofs
			proofs.Add(int64(runs*participants), circuit.KeyBits(needs[i].Preset)+bits)
			l.add(s.verifying(proofs, int64(runs)), 1)
		}
	}
	fixedError := 8 * int64(needs[i].Preset.N())
	if !stock.HasKeyset(preset) {
		makeKey(public, 2, all, all-1)
		prove(1, s.threshold(), fixedError)
		if s.threshold() < all { // Each member deals a Shamir share to each other.
			l.Bytes += int64(public * all * (all - 1))
			prove(2, all, fixedError)
		}
	}
	if size := int(lacking.Size()) - public; size > 0 {
		makeKey(size, 2+(len(lacking.Galois)+keysAtOnce-1)/keysAtOnce, s.threshold(), s.evaluators())
		digits := int64(needs[i].Preset.GaloisKeySize(needs[i].Preset.TopLevel()) / public)
		if prove(len(lacking.Galois), s.threshold(), digits*circuit.ErrorBits); lacking.Relinearization >= 0 {
			prove(2, s.threshold(), digits*fixedError)
		}
	}
	return l
}
