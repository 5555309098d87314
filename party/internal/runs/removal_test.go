//go:build weakened

package runs

import (
	"testing"

	"github.com/witan-fhe/witan/internal/safeguard/removal"
)

func TestRemovalsAreNoticed(t *testing.T) {
	removal.Check(t, []removal.Case{
		{Safeguard: "binding to the keyset", Test: "Rule1ARunIs.*", Says: "bound to keyset"},
		{Safeguard: "binding to the epoch", Test: "Rule1ARunIs.*", Says: "and epoch 0"},
		{Safeguard: "binding to the group", Test: "Rule1ARunIs.*", Says: "not bound"},
		{Safeguard: "the attempt's id", Test: "Rule2NoCommon.*", Says: "one common polynomial"},
		{Safeguard: "erasing an attempt's seed", Test: "Rule2AnAttempts.*", Says: "outlived"},
		{Safeguard: "a polynomial for each dealing", Test: "Rule2Deals.*", Says: "a piece repeats"},
		{Safeguard: "a polynomial for each key", Test: "Rule2Deals.*", Says: "second key repeats"},
		{Safeguard: "a dealer's random seed", Test: "Rule2Deals.*", Says: "seed repeats"},
		{Safeguard: "a key for each deal", Test: "Rule2Deals.*", Says: "key of a deal repeats"},
		{Safeguard: "a recipient key for each keyset", Test: "Rule2Deals.*", Says: "recipient key repeats"},
		{Safeguard: "a random recipient key", Test: "Rule2Deals.*", Says: "recipient key repeats"},
		{Safeguard: "a mask key for each pair", Test: "Rule2Deals.*", Says: "mask key repeats"},
		{Safeguard: "secret mask keys", Test: "Rule2Deals.*", Says: "mask key repeats"},
		{Safeguard: "erasing a dealer's seed", Test: "DyingAtAnyWriteLosesNothing", Says: "want its share alone"},
		{Safeguard: "masks on Shamir shares", Test: "Rule1ARunIs.*", Says: "needs mask keys"},
		{Safeguard: "masks on request", Test: "Rule3AnAdditive.*", Says: "lone share"},
		{Safeguard: "erasing a part of the release key", Test: "Rule2ANodeErases.*", Says: "still holds"},
		{Safeguard: "erasing the seed of its deals", Test: "Rule2ANodeErases.*", Says: "without being overwritten"},
		{Safeguard: "a random seed for those deals", Test: "Rule1ARestartAtAnyStep.*", Says: "distinct secrets"},
		{Safeguard: "storing before the last share", Test: "ATFHEKeysetIsUsableOnly.*", Says: "has not stored"},
		{Safeguard: "a member's word that it lost its share", Test: "ARestoreJustAfter.*", Says: "different keys"},
		{Safeguard: "the check of each step", Test: "Rule7AFalseAggregateStops.*", Says: "want a named as a liar"},
		{Safeguard: "a follower's own encryption key", Test: "Rule7AFollower.*", Says: "got "},
		{Safeguard: "a keyset of their own for trusting jobs", Test: "Rule9EachPurpose.*", Says: "share a keyset"},
		{Safeguard: "binding to the squashed ciphertexts", Test: "ALyingCombinerGetsNothing.*", Says: "honest members gave"},
		{Safeguard: "switching to the recipients' keys", Test: "Rule6OnlyItsRecipients.*", Says: "in the open"},
		{Safeguard: "switching to the recipients' keys", Test: "Rule6OnlyItsRecipientsCanReadAShortSum", Says: "reads it in the open: true"},
		{Safeguard: "binding a hop to its source", Test: "AnOwnerAnswersOne.*", Says: "for another source"},
		{Safeguard: "every owner's signature on a chain's end", Test: "NoChainEnds.*", Says: "by itself: <nil>"},
		{Safeguard: "ending a chain whose masks are lost", Test: "AnOwnerThatHasLost.*", Says: "other masks"},
		{Safeguard: "pinned inputs", Test: "ASenderShowsNoSecondParcel.*", Says: "second parcel"},
		{Safeguard: "a random secret for a chain's masks", Test: "AHopAndItsSecret.*", Says: "2 distinct secrets"},
		{Safeguard: "counting floods", Test: "Rule4ATFHERelease.*", Says: "not counted"},
		{Safeguard: "a keyset of their own for declared bounds", Test: "Rule9EachPurpose.*", Says: "share a keyset"},
		{Safeguard: "dropping a former combiner's keysets", Test: "Rule9ANewCombiner.*", Says: "the new group has"},
		{Safeguard: "retiring keysets", Test: "Rule9AnUpgradedGroup.*", Says: "under the retired"},
		{Safeguard: "dealing only for an approved job", Test: "Rule9AMemberWho.*", Says: "b gave"},
		{Safeguard: "a peer's signature on its pair values", Test: "ACombinerGetsNoMaskKey.*", Says: "gave its mask key"},
		{Safeguard: "verifying proofs", Test: "ACheaterIsNamed.*/.*", Says: "want . convicted"},
		{Safeguard: "the sum of the proved fingerprints", Test: "ACheaterIsNamed.*/decrypt.*", Says: "want . convicted"},
		{Safeguard: "the check of a proved sum", Test: "AnOwnerIsHeldToItsFingerprint", Says: "want b convicted"},
		{Safeguard: "binding a proof to its owner", Test: "AReplayedInput.*/another_owner", Says: "want c convicted"},
		{Safeguard: "binding a proof to its run", Test: "AReplayedInput.*/another_job", Says: "want c convicted"},
		{Safeguard: "the signed statement", Test: "AlteredEvidence.*", Says: "convicts"},
		{Safeguard: "one account of the inputs", Test: "AnOwnerSignsOneAccount.*", Says: "a second account"},
		{Safeguard: "every owner's signature on all inputs", Test: "NothingIsDecryptedUntilEvery.*", Says: "without b: <nil>"},
	})
}
