package script_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/jobs/compute"
	"github.com/witan-fhe/witan/jobs/internal/joined"
	"github.com/witan-fhe/witan/jobs/internal/script"
)

func inTheClear(t *testing.T, args script.Args, files ...string) string {
	t.Helper()
	program, err := load(t, args, files...)
	check(t, err)
	result, err := compute.RunPlain(t.Context(), members, program)
	check(t, err)
	return text(t, result)
}

// bothWays returns what bob sees of a script, which must be the same with and without encryption.
func bothWays(t *testing.T, args script.Args, files ...string) string {
	t.Helper()
	program, err := load(t, args, files...)
	check(t, err)
	encrypted, err := group.Run(t.Context(), true, program)
	check(t, err)
	plain := inTheClear(t, args, files...)
	if text(t, encrypted["bob"]) != plain {
		t.Errorf("got %s encrypted, and %s in the clear", text(t, encrypted["bob"]), plain)
	}
	return plain
}

func TestTheAuction(t *testing.T) {
	auction, err := os.ReadFile("../../../examples/scripts/auction/auction.star")
	check(t, err)
	args := script.Args{Text: string(auction)}
	amounts := []int{0, 1<<20 - 2, 1<<20 - 1}
	for i := range 27 {
		bids := []int{amounts[i%3], amounts[i/3%3], amounts[i/9]}
		files := []string{fmt.Sprint("bid\n", bids[0]), fmt.Sprint("bid\n", bids[1]), fmt.Sprint("bid\n", bids[2])}
		got := inTheClear(t, args, files...)
		if i == 25 { // the second and the third bidder tie, just above the first
			got = bothWays(t, args, files...)
		}
		if want := fmt.Sprintf(`{"winner":%d,"price":%d}`, 1+slices.Index(bids, slices.Max(bids)), slices.Sorted(slices.Values(bids))[1]); got != want {
			t.Errorf("the bids %v give %s, want %s", bids, got, want)
		}
	}

	program, err := load(t, args, "bid\n1", "bid\n2", "bid\n3")
	check(t, err)
	planned, err := plan(t, program)
	check(t, err)
	if r := planned.Releases; len(r) != 2 || r[0].Len != 1 || r[1].Len != 1 || planned.FloodedShares != 11 {
		t.Errorf("more than the winner's 2 bits and the price's 20, in pairs, is decrypted: %v in %d shares", r, planned.FloodedShares)
	}
}

func TestUnsignedIntegers(t *testing.T) {
	const read = "a = column('a', 'ann', bits=4, records=2)\nb = column('b', 'bob', bits=4, records=2)\n"
	for expression, want := range map[string]string{
		"a + b, a - b, (a - b) % 16, a * b":                            "17,15,-7,9,9,9,60,36",
		"a > b, a <= b, a == 12, a != b, sign(a - b)":                  "0,1,1,0,0,1,1,1,-1,1",
		"min(a, b), max(a, b, 13), min(a), max(b)":                     "5,3,13,13,5,12",
		"select(a < b, a, 2), sum(a) + total('c', 'cy', min=0, max=1)": "5,2,18",
		"lookup([x * x for x in range(16)], a)":                        "25,144",
		"a / 4":                                                        "1.25,3",
	} {
		got := bothWays(t, script.Args{Text: read + "release('r', concat([" + expression + "]))"}, "a\n5\nNA\n0xC\n", "b\n12.0\n3\n", "c\n1\n")
		if want = `{"r":[` + want + `]}`; got != want {
			t.Errorf("%s gives %s, want %s", expression, got, want)
		}
	}
}

func TestIntegersWiderThanAFloat(t *testing.T) {
	got := bothWays(t, script.Args{Text: "release('next', column('a', 'ann', bits=64, records=1) + 1)"}, "a\n18446744073709551614\n")
	if got != `{"next":18446744073709551615}` {
		t.Error(got)
	}
}

func TestJoinedUnsignedIntegers(t *testing.T) {
	args := script.Args{Join: "id", Text: "release('least', min(column('a', bits=2, fill=3)))\nrelease('n', sum(column('b == y', bits=1)))"}
	if got := bothWays(t, args, "id,a\np,0\nq,2\nr,1\n", "id,b\nr,y\nq,n\np,NA\n"); got != `{"least":1,"n":1}` {
		t.Error(got)
	}
	program, err := load(t, args, "id,a\np,0\n", "id,b\nq,y\n")
	check(t, err)
	if _, err := group.Run(t.Context(), true, program); !errors.Is(err, joined.ErrMismatch) {
		t.Errorf("other ids gave %v", err)
	}
}

func TestFaultsWithUnsignedIntegers(t *testing.T) {
	const a = "column('a', 'ann', bits=4)"
	for _, c := range [][3]string{
		{a, "16", `ann.csv, line 2, column "a": 16 is not an unsigned integer of 4 bits`},
		{a, "-1", "-1 is not an unsigned integer"},
		{a, "1.5", "is not a whole number"},
		{"column('a', 'ann', bits=4, max=9)", "10", "10 is above the maximum of 9"},
		{"column('a', 'ann', bits=4, min=2)", "1", "1 is below the minimum of 2"},
		{"column('a', 'ann', bits=257)", "1", "test.star:1:20: a has 1 to 256 bits"},
		{"column('a', 'ann', bits=4, fill=16)", "1", "fill must be an unsigned integer"},
		{a + " % 10", "1", "power of two"},
		{"sqrt(" + a + ")", "1", "cannot meet a real"},
		{"lookup([1, 2], " + a + ")", "1", "does not cover"},
		{"lookup([-1] * 16, " + a + ")", "1", "entry 0 of the table"},
	} {
		if _, err := load(t, script.Args{Text: "release('r', " + c[0] + ")"}, "a\n"+c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s on %s gave %v, want %q", c[0], c[1], err, c[2])
		}
	}
}
