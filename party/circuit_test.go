package party_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/party"
	"github.com/witan-fhe/witan/party/internal/ledger"
)

func TestTheLongestCircuitRunsAndItsIDsStayWithTheirHolders(t *testing.T) {
	const and = "1 3\n2 1 1\n1 1\n2 1 0 1 2 AND\n"
	c := started(t, 2, "a", "b", "c")
	c.must(os.WriteFile(c.data("a").Path, []byte("id,x\np,0x1\n"), 0o600))
	c.must(os.WriteFile(c.data("b").Path, []byte("id,y\np,0x1\n"), 0o600))
	id := c.submit("a", &jobs.Job{
		Name: "both", Analysis: "circuit", Join: "id", Inputs: []string{"x", "y"},
		File: "and.txt", FileText: and + strings.Repeat(" ", 3584<<10-len(and)),
	})
	c.approve(id, "b")
	c.must(c.nodes["c"].AwaitJob(c.ctx, id))
	_, err := c.nodes["c"].Approve(c.ctx, id, nil)
	c.must(err)
	for name, want := range map[string]string{"b": `{"outputs":{"p":["0x1"]}}`, "c": `{"unnamed":[["0x1"]]}`} {
		if result, err := c.result(name, id); err != nil || string(result.Value) != want {
			t.Fatalf("%s got %+v and %v, want %s", name, result, err, want)
		}
	}

	text, err := c.nodes["b"].Receipt(c.ctx, id)
	c.must(err)
	if verified, err := party.VerifyReceipt(text, c.group); err != nil || !slices.Equal(verified.Vouched, []string{"a", "b"}) {
		t.Errorf("the receipt does not show that a and b vouch: %v", err)
	}
	c.editReceipt(text, func(statements []ledger.Statement) []ledger.Statement {
		for _, s := range statements {
			if s.Voucher != nil && (s.Voucher.Salt != nil || s.Voucher.Sealed["c"] != nil) {
				t.Errorf("%s let c have the salt, with which it could guess the ids", s.From)
			}
		}
		return statements
	})
}
