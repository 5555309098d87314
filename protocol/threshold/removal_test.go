//go:build weakened

package threshold

import (
	"testing"

	"github.com/witan-fhe/witan/internal/safeguard/removal"
)

func TestRemovalsAreNoticed(t *testing.T) {
	removal.Check(t, []removal.Case{
		{Safeguard: "fresh nonces", Test: "AReplayedSession.*", Says: "answered a replay"},
		{Safeguard: "signing the view", Test: "TwoViews.*", Says: "revealed its share"},
		{Safeguard: "signing the receiver", Test: "AMisroutedDeal.*", Says: "party 2 cheated"},
		{Safeguard: "agreement on the arguments", Test: "OtherArguments.*", Says: "revealed its share"},
		{Safeguard: "commit before reveal", Test: "ARevealedMessage.*", Says: "does not name the cheater: <nil>"},
		{Safeguard: "verifying before finalizing", Test: "AFalseShareOfRound1.*", Says: "began round 2"},
		{Safeguard: "verifying inputs", Test: "AnInputNeeds.*", Says: "does not name the cheater: <nil>"},
		{Safeguard: "saving before flooding", Test: "FloodsAreCounted.*", Says: "revealed its share"},
		{Safeguard: "the flooding budget", Test: "FloodsAreCounted.*", Says: "revealed its share"},
		{Safeguard: "a count that outlasts a restart", Test: "FloodsAreCounted.*", Says: "rewinds"},
		{Safeguard: "a key's own copy of the identity", Test: "AKeyKeepsItsOwnCopy.*", Says: "anyone can open"},
		{Safeguard: "secrets that no verb prints", Test: "NoVerbPrintsASecret", Says: "prints a secret"},
		{Safeguard: "values of this key only", Test: "OnlyThisPartysOwnValues.*", Says: "accepts another key's evaluation keys"},
		{Safeguard: "storage under the party's identity", Test: "OnlyThisPartysOwnValues.*", Says: "accepts a peer's evaluation keys"},
	})
}
