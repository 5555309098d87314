package runs

import (
	"bytes"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/witan-fhe/witan/internal/wire"
	"github.com/witan-fhe/witan/party/internal/keyring"
)

// With 2 of 4, a cheater can have each of the three honest members spend its whole budget.
func TestRule4ACountCoversAllHonestMembers(t *testing.T) {
	w := provedWorld(t, 2, 4).ceremony()
	w.run(newJob(), "ab", adding("ab", ""))
	b := w.nodes["b"]
	if gave, counted := len(b.gave("decrypt")), b.Keysets()[0].Floods; gave == 0 || counted < uint64(3*gave) {
		t.Errorf("b counted %d floods for %d shares", counted, gave)
	}
}

func TestRule4MembersWhoDoNotListenLearnCountsThroughOneWhoDoes(t *testing.T) {
	const spent = 5000
	var pairs atomic.Int64
	w := idleWorld(t, 2, 3)
	w.tap = func(dialer, peer string) func([]byte) error {
		if dialer != "a" && peer != "a" {
			pairs.Add(1)
		}
		return func([]byte) error { return nil }
	}
	for _, n := range w.nodes {
		n.start()
	}
	w.ceremony()
	b, c := w.nodes["b"], w.nodes["c"]
	id := b.Keysets()[0].ID
	must(b.ring.Spend(id, spent))
	pairs.Store(0)
	b.restart()
	c.await("learned b's count", func() bool { return c.ring.Floods(id) >= spent })
	if pairs.Load() > 0 {
		t.Error("b and c opened a link for their counts")
	}
}

func TestTheLogNamesWhoClaimsThatTheBudgetIsSpent(t *testing.T) {
	var log bytes.Buffer
	a := newWorld(t, 2, 2).ceremony().nodes["a"]
	a.stop()
	a.Log = slog.New(slog.NewTextHandler(&log, nil))
	for _, count := range []uint64{100, keyring.MaxFloods} {
		must(0, a.reach("b", "", keyring.Count{Keyset: a.Keysets()[0].ID, Reserved: count}))
		if named := strings.Contains(log.String(), "peer=b"); named != (count > 100) {
			t.Errorf("after a count of %d, the log has %q", count, &log)
		}
	}
}

func TestTheLogNamesWhoseCountAListenerPassesOn(t *testing.T) {
	var log bytes.Buffer
	c := newWorld(t, 2, 3).ceremony().nodes["c"]
	c.stop()
	c.Log = slog.New(slog.NewTextHandler(&log, nil))
	spent := keyring.Count{Keyset: c.Keysets()[0].ID, Reserved: keyring.MaxFloods}
	must(0, c.notice("a", wire.Message.MustMarshal(notice{Reached: &spent, HeardFrom: "b"})))
	if !strings.Contains(log.String(), "says_it_is_from=b") || !strings.Contains(log.String(), "peer=a") {
		t.Errorf("the log has %q", &log)
	}
}
