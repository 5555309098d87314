package tests

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// network joins hosts, each in a network namespace of its own whose only link
// is a TUN device. The test forwards every packet itself, so it is firewall and
// slow line in one, and no packet can reach anything but these hosts.
type network struct {
	t     *testing.T
	mu    sync.Mutex
	hosts map[netip.Addr]*host
	delay time.Duration // each way
	loss  float64
	// lost and refused count the packets dropped by chance and by a firewall.
	lost, refused atomic.Int64
}

type host struct {
	ip      netip.Addr
	listens bool  // others may open connections to it
	onlyTo  *host // if set, the one host that it may talk to
	rate    int   // bytes a second each way, or 0 for no limit
	cutOff  atomic.Bool
	// busyUp and busyDown are when its line is free again. The network's mutex guards them.
	busyUp, busyDown time.Time
	tun              *os.File
	calls            chan func()
	inbound          chan packet
}

type packet struct {
	data []byte
	due  time.Time
}

func newNetwork(t *testing.T) *network {
	return &network{t: t, hosts: make(map[netip.Addr]*host)}
}

func (n *network) impair(delay time.Duration, loss float64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.delay, n.loss = delay, loss
}

// inside runs f on a thread of the host's namespace, whose sockets and child
// processes then belong to the host.
func (h *host) inside(f func()) {
	done := make(chan struct{})
	h.calls <- func() { f(); close(done) }
	<-done
}

func (n *network) add(h *host) *host {
	n.mu.Lock()
	h.ip = netip.AddrFrom4([4]byte{10, 77, 0, byte(1 + len(n.hosts))})
	h.calls, h.inbound = make(chan func()), make(chan packet, 8192)
	n.hosts[h.ip] = h
	n.mu.Unlock()
	ctx := n.t.Context()
	go func() {
		runtime.LockOSThread() // Never unlocked: the thread, and its namespace, end with the goroutine.
		for {
			select {
			case call := <-h.calls:
				call()
			case <-ctx.Done():
				return
			}
		}
	}()
	var err error
	h.inside(func() { err = h.setUp() })
	if err != nil {
		n.t.Skipf("cannot make a network namespace: %v", err)
	}
	n.t.Cleanup(func() { _ = h.tun.Close() })
	go n.forward(h)
	go func() {
		for {
			select {
			case p := <-h.inbound:
				time.Sleep(time.Until(p.due))
				_, _ = h.tun.Write(p.data)
			case <-ctx.Done():
				return
			}
		}
	}()
	return h
}

func (h *host) setUp() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("line")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return err
	}
	h.tun = os.NewFile(uintptr(fd), "tun")
	script := fmt.Sprintf("ip link set lo up && ip addr add %s/24 dev line && ip link set line txqueuelen 8192 up", h.ip)
	if out, err := exec.Command("sh", "-c", script).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// pace returns when a packet has crossed a slow line, or false if the line's queue is full.
func pace(busy *time.Time, size, rate int) (time.Time, bool) {
	wait := max(time.Until(*busy), 0)
	if wait > 100*time.Millisecond {
		return time.Time{}, false
	}
	*busy = time.Now().Add(wait + time.Duration(size)*time.Second/time.Duration(rate))
	return *busy, true
}

func (n *network) forward(from *host) {
	for {
		data := make([]byte, 1500)
		size, err := from.tun.Read(data)
		if err != nil {
			return
		}
		const ipv4, tcp, syn, ack = 0x45, 6, 0x02, 0x10
		if size < 40 || data[0] != ipv4 || data[9] != tcp {
			continue
		}
		n.mu.Lock()
		to, loss := n.hosts[netip.AddrFrom4([4]byte(data[16:20]))], n.loss
		due, queued := time.Now(), true
		if to != nil && to.rate > 0 {
			due, queued = pace(&to.busyDown, size, to.rate)
		} else if from.rate > 0 {
			due, queued = pace(&from.busyUp, size, from.rate)
		}
		due = due.Add(n.delay)
		n.mu.Unlock()
		switch opens := data[33]&(syn|ack) == syn; {
		case to == nil || opens && !to.listens || from.onlyTo != nil && from.onlyTo != to:
			n.refused.Add(1)
		case from.cutOff.Load() || to.cutOff.Load() || !queued:
		case rand.Float64() < loss:
			n.lost.Add(1)
		default:
			select {
			case to.inbound <- packet{data[:size], due}:
			default:
			}
		}
	}
}
