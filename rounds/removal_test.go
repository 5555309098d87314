package rounds

import (
	"testing"

	"github.com/witan-fhe/witan/internal/removal"
)

// removals each take one safeguard out of the engine's source, and name a test
// that must then fail, with what it must say.
var removals = []struct{ name, file, old, new, test, says string }{
	{"nonces", "engine.go", "\treturn n\n", "\treturn Digest{1}\n", "Simulation", "two different shares"},
	{"write before a confirmation", "member.go", "e.emit(Keep{step})", "", "Simulation", "has not stored its part"},
	{"duplicate check", "combiner.go", " || a.answered[i] {", " {", "Simulation", "failed among honest nodes"},
	{"nonce check", "member.go", " || a.Nonces[i] != s.nonce", "", "Rule1ReplayGetsNoShare", "led to: make"},
	{"one answer per round", "member.go", "s == nil || s.committed", "s == nil", "Rule1OneAnswerPerRound", "send-commit"},
	{"pinned inputs", "member.go", "inputs[i] != r.pin[i]", "inputs[i] != inputs[i]", "Rule5InputsOutlastAttempts", "pin|reveal"},
	{"own input", "member.go", "case a.Terms != r.digest:", "case false:", "FalseMessageIsCaught", "among make"},
	{"message signatures", "message.go", "!g.verify(from, g.toSign(from, m.Body), m.Signature)", "false", "Rule6.*", "want a refusal"},
	{"binding to the group", "message.go", "h.Write(g.ID[:])", "", "Rule6.*", "for_another_group"},
	{"signed commitments", "member.go", "name != e.cfg.Self && !", "false && !", "FalseMessageIsCaught", "forged_commitment"},
	{"signed checks", "certificate.go", "if !g.signedBy(", "if false && !g.signedBy(", "FalseMessageIsCaught", "another_aggregate"},
	{"check of aggregates", "outcome.go", "case verdict == Valid:", "case verdict != Unavailable:", "FalseAggregateIsCaught", "wrong outcome"},
	{"check before round 2", "member.go", " && e.verified(r, s.checked, s.step.Round-1, s.combiner, false)", "", "FalseAggregateIsCaught", "answered a false aggregate"},
}

// TestRemovalsAreNoticed builds the package without each safeguard in turn.
func TestRemovalsAreNoticed(t *testing.T) {
	for _, r := range removals {
		t.Run(r.name, func(t *testing.T) { removal.Check(t, r.file, r.old, r.new, r.test, r.says) })
	}
}
