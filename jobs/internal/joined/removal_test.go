//go:build weakened

package joined_test

import (
	"testing"

	"github.com/witan-fhe/witan/internal/safeguard/removal"
)

func TestRemovalsAreNoticed(t *testing.T) {
	removal.Check(t, []removal.Case{
		{Safeguard: "masks on a product of shares", Test: "OnlyOpenedStepsGiveRecordsAway", Says: "the coalition recovers"},
		{Safeguard: "noise on two-valued columns", Test: "OnlyAnExactModelGivesTheOutcomesAway", Says: "the coalition recovers"},
		{Safeguard: "noise under a penalty", Test: "OnlyAnExactModelGivesTheOutcomesAway", Says: "the coalition recovers"},
		{Safeguard: "noise that suits the cohort", Test: "TheNoiseCoversASmallCohortOfALargeFile", Says: "the recipient recovers"},
		{Safeguard: "noise that suits the number of equations", Test: "NoiseLeavesWellPredictedOutcomesInDoubt", Says: "the coalition recovers"},
		{Safeguard: "weights that are never negative", Test: "ALinkIsRightOrItsGuardObjects", Says: "is negative|where the weight is"},
		{Safeguard: "a test of the scores' range", Test: "HardDataGivesTheAnswerOrAClearError", Says: "an_outlier"},
		{Safeguard: "a test of the model's bound", Test: "AModelPastItsBoundIsNotUsed", Says: "exceeds its bounds"},
		{Safeguard: "a precise link for the last steps", Test: "AnOutlierOfLittleWeight", Says: "±.*, want"},
		{Safeguard: "last steps until the scores stay put", Test: "ExtremeDataIsFittedAccuratelyOrRefused", Says: "±.*, want"},
		{Safeguard: "residuals large enough to measure", Test: "ExtremeDataIsFittedAccuratelyOrRefused", Says: "±.*, want"},
		{Safeguard: "a test of how far the noise moves a fit", Test: "NoiseDoesNotCarryAFitAway", Says: "got .* and <nil>"},
	})
}
