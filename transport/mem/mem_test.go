package mem_test

import (
	"crypto/ed25519"
	"testing"

	"go.uber.org/goleak"

	"github.com/witan-fhe/witan/transport"
	"github.com/witan-fhe/witan/transport/mem"
	"github.com/witan-fhe/witan/transport/transporttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	transporttest.Run(t, func(*testing.T) transporttest.Network {
		var network mem.Network
		return transporttest.Network{Open: func(self transport.Member, _ ed25519.PrivateKey) (transport.Transport, error) {
			return network.Join(self.Name), nil
		}}
	})
}
