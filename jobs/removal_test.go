//go:build weakened

package jobs_test

import (
	"testing"

	"github.com/witan-fhe/witan/internal/safeguard/removal"
)

func TestRemovalsAreNoticed(t *testing.T) {
	removal.Check(t, []removal.Case{
		// No figure rests on few records.
		{Safeguard: "a small cohort fails", Test: "OneRecordIsTooFew", Says: "shows of one record"},
		{Safeguard: "zeros are hidden", Test: "NoJobReadsOneRecord", Says: "reads a record"},
		{Safeguard: "automatic answers are strict", Test: "NoUnattendedJobReadsOneRecord", Says: "reads a record"},
		{Safeguard: "hidden sums stay at home", Test: "WhatIsHiddenIsNotDecrypted", Says: "was decrypted"},
		{Safeguard: "steps are widened", Test: "NoCurveHoldsASmallCount", Says: "a small count is shown"},
		{Safeguard: "no step is empty", Test: "StepsWidenNoMoreThanNeeded", Says: "place a record"},
		{Safeguard: "steps that differ by few records are stopped", Test: "StepsCannotBeSubtracted", Says: "can be subtracted"},
		{Safeguard: "a study's totals do not give a cell away", Test: "AStudysTotalsGiveNoCellAway", Says: "can be subtracted"},
		{Safeguard: "small steps are not compared", Test: "TwoSmallStepsDoNotReadARecord", Says: "reads a record"},
		{Safeguard: "the others' records beyond a quantile", Test: "ALargePartyCannotPlaceTheOthersRecords", Says: "want <nil>"},
		{Safeguard: "events at several times", Test: "ACoxModelNeedsEventsAtSeveralTimes", Says: "can be subtracted"},
		{Safeguard: "no quantile places a few records", Test: "QuantilesOfFewRecordsAreHidden", Says: "want <nil>"},
		{Safeguard: "hidden sums stay at home", Test: "AFirstTableDecryptsNothingHidden", Says: "was decrypted"},
		{Safeguard: "a small joined cohort fails", Test: "SmallJoinedCohorts", Says: "want too few"},
		{Safeguard: "as many exclusions as sums", Test: "SmallJoinedCohorts", Says: "want too few"},
		{Safeguard: "as many exclusions as sums", Test: "OwnSumsDoNotShowWhoIsLinked", Says: "want too few"},
		{Safeguard: "a small joined cell hides its row and column", Test: "ASmallJoinedCellIsNotGivenAwayByAMargin", Says: "can subtract"},
		{Safeguard: "remainders within a side", Test: "AHospitalCannotSubtractItsPartOfALinkedCell", Says: "reads the other's"},
		{Safeguard: "nobody is counted twice", Test: "APersonAtTwoHospitalsFailsTheJob", Says: "share a person"},
		{Safeguard: "the cells of a joined model", Test: "AJoinedModelRestsOnNoSmallCount", Says: "want too_few"},
		{Safeguard: "records for each joined coefficient", Test: "AJoinedModelRestsOnNoSmallCount", Says: "want too_few"},
		{Safeguard: "noise on two-valued columns", Test: "NoiseOnTwoValuedColumns", Says: "times its deviation"},
		{Safeguard: "noise that suits the cohort", Test: "NoiseSuitsTheRecordsInASum/a_narrow_condition", Says: "want about 0.5"},
		{Safeguard: "noise that suits a column's own records", Test: "NoiseSuitsTheRecordsInASum/missing_values", Says: "want about 0.5"},
		{Safeguard: "noise that suits the rest of a side", Test: "NoiseSuitsTheRecordsInASum/the_rest_of_a_side", Says: "want about 0.5"},
		{Safeguard: "no rest of another side's column", Test: "ARecipientReadsNoRestOfAnotherSidesColumn", Says: "one of its own people"},
		{Safeguard: "own columns that differ by few records", Test: "AMissingCellShowsNothingOfItsRecord", Says: "is shown"},
		{Safeguard: "own counts taken together", Test: "ThreeCountsTogetherShowNoRecord", Says: "is shown"},
		{Safeguard: "no record outweighs the others in own sums", Test: "OwnSumsShowNoRecord/an_outlier.*", Says: "want withheld"},
		{Safeguard: "no record outweighs the others in products", Test: "OwnSumsShowNoRecord/an_outlier_that_weights.*", Says: "want withheld"},
		{Safeguard: "no value stands out by its digits", Test: "OwnSumsShowNoRecord/one_.*", Says: "want withheld"},
		{Safeguard: "own sums cannot be solved", Test: "OwnSumsShowNoRecord/many_digits.*", Says: "want withheld"},
		{Safeguard: "own sums cannot be solved in part", Test: "OwnSumsShowNoRecord/few_records.*", Says: "want withheld"},
		{Safeguard: "own columns of earlier steps", Test: "TwoStepsDoNotSplitTwinColumns", Says: "want withheld"},
		{Safeguard: "noise on a few measurements", Test: "AFewMeasurementsGetNoise", Says: "no noise"},
		{Safeguard: "variances that the noise does not inflate", Test: "NoiseDoesNotShrinkACorrelation", Says: "on average"},
		{Safeguard: "squares that tell no more than the sum", Test: "NoiseSuitsTheRecordsInASum/the_squares.*", Says: "want about 0.5"},
	})
}
