package runs

import (
	"testing"

	"github.com/witan-fhe/witan/internal/removal"
)

// removals each take one safeguard out of the driver's source, and name a test
// that must then fail, with what it must say.
var removals = []struct{ name, file, old, new, test, says string }{
	{"binding to the keyset", "keyset.go", "spec.Observe = k.ID, t.group", "spec.Observe = digest{}, t.group", "Rule1ARunIs.*", "bound to keyset"},
	{"binding to the epoch", "task.go", "Epoch: t.group.Epoch, ", "", "Rule1ARunIs.*", "and epoch 0"},
	{"binding to the group", "group.go", `"witan/runs/group", g.ID, g.Epoch`, `"witan/runs/group", g.Epoch`, "Rule1ARunIs.*", "not bound"},
	{"the attempt's id", "attempt.go", "{ID: a.id, ", "{", "Rule2NoCommon.*", "one common polynomial"},
	{"erasing an attempt's seed", "attempt.go", "\ta.private.Close()\n", "", "Rule2AnAttempts.*", "outlived"},
	{"a polynomial for each dealing", "deal.go", "seed.Key, dl.id, key.slot)", "seed.Key, key.slot)", "Rule2Deals.*", "a piece repeats"},
	{"a polynomial for each key", "deal.go", "seed.Key, dl.id, key.slot)", "seed.Key, dl.id)", "Rule2Deals.*", "second key repeats"},
	{"a dealer's random seed", "../keyring/secrets.go", "rand.Read(seed.Key[:])", "rand.Read(nil)", "Rule2Deals.*", "seed repeats"},
	{"a key for each deal", "deal.go", "rand.Read(plain[:32])", "", "Rule2Deals.*", "key of a deal repeats"},
	{"a recipient key for each keyset", "keyset.go", "first.Recipient, record.ID)", "first.Recipient)", "Rule2Deals.*", "recipient key repeats"},
	{"a random recipient key", "deal.go", "rand.Read(s.Recipient[:])", "", "Rule2Deals.*", "recipient key repeats"},
	{"a mask key for each pair", "deal.go", "seed.Key, dl.id, holder)", "seed.Key, dl.id)", "Rule2Deals.*", "mask key repeats"},
	{"secret mask keys", "deal.go", `"witan/runs/mask-half", seed.Key, `, `"witan/runs/mask-half", `, "Rule2Deals.*", "mask key repeats"},
	{"erasing a dealer's seed", "../keyring/secrets.go", "e.isSeed() && len(k.Owed) > 0", "e.isSeed()", "DyingAtAnyWriteLosesNothing", "want its share alone"},
	{"masks on Shamir shares", "attempt.go", "additive && !a.masked", "additive || !a.masked", "Rule1ARunIs.*", "needs mask keys"},
	{"masks on request", "attempt.go", "additive && !a.masked", "additive", "Rule3AnAdditive.*", "lone share"},

	{"erasing a part of the release key", "tfhe_chain.go", "\t\tm.secret.Free()\n", "", "Rule2ANodeErases.*", "still holds"},
	{"erasing the seed of its deals", "tfhe_chain.go", "\t\tm.seed.Erase()\n", "", "Rule2ANodeErases.*", "without being overwritten"},
	{"a random seed for those deals", "tfhe_chain.go", "rand.Read(m.seed.Key[:])", "rand.Read(nil)", "Rule1ARestartAtAnyStep.*", "distinct secrets"},
	{"storing before the last share", "tfhe_chain.go", "return a.task.receiveDeals(a.ctx, m.dealing)", "_ = a.task.receiveDeals(a.ctx, m.dealing)\nreturn nil", "ATFHEKeysetIsUsableOnly.*", "has not stored"},
	{"a member's word that it lost its share", "tfhe_ceremony.go", "digest{}); i >= 0", "digest{}); i < -1", "ARestoreJustAfter.*", "different keys"},
	{"the check of each step", "check.go", "if a.skips(v.Round) {", "if a.passing(v.Round) {\nseen, _ := a.gather(v.Claim, []string{v.Combiner})\na.accept(v.Claim, seen.aggregate)", "Rule7AFalseAggregateStops.*", "want a named as a liar"},
	{"a follower's own encryption key", "tfhe_ceremony.go", "signed[name] != want", "want == (digest{1})", "Rule7AFollower.*", "got "},
	{"a keyset of their own for trusting jobs", "tfhe_jobs.go", "name += trustedSuffix", "", "FollowersOfATrustedCombinerDownloadNoTFHE.*", "b stores"},
	{"binding to the squashed ciphertexts", "tfhe_jobs.go", `[]any{"tfhe", b.digest}`, `[]any{"tfhe"}`, "ALyingCombinerGetsNothing.*", "honest members gave"},
	{"switching to the recipients' keys", "release.go", "if !c.toAll(recipients) {", "if false {", "Rule6OnlyItsRecipients.*", "in the open"},
	{"counting floods", "attempt.go", "round.Flooded() > 0", "false", "Rule4ATFHERelease.*", "not counted"},
}

func TestRemovalsAreNoticed(t *testing.T) {
	for _, r := range removals {
		t.Run(r.name, func(t *testing.T) { removal.Check(t, r.file, r.old, r.new, r.test, r.says) })
	}
}
