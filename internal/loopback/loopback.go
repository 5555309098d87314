// Package loopback helps simulations and tests to run a group on one machine.
package loopback

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// Ports from here are below those that systems give to outgoing connections,
// so one stays free while its node restarts.
const firstPort, portCount = 10000, 22000

var given sync.Map

// Address returns 127.0.0.1 with a port that is free now, and that this process
// was not given before.
func Address() (address string, err error) {
	for range 200 {
		address = fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount)) //nolint:gosec // Not a secret.
		if _, taken := given.LoadOrStore(address, true); taken {
			continue
		}
		var listener net.Listener
		if listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", fmt.Errorf("no free port on the loopback interface: %w", err)
}
