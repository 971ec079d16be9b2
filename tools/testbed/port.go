package testbed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// Port reserves a TCP port on 127.0.0.1 until the test ends, for a program that must be told where to listen.
//
// It lies below those that the kernel hands out, so no listener on port 0 and no outgoing connection takes it
// meanwhile. The UDP port of the same number is held, which keeps other calls away, in whichever process.
func Port(t testing.TB) int {
	t.Helper()
	for tries := 1; ; tries++ {
		port := 20000 + rand.IntN(10000)
		mark, err := reserve(fmt.Sprint("127.0.0.1:", port))
		if err == nil || tries == 100 {
			must(t, err)
			t.Cleanup(func() { mark.Close() })
			return port
		}
	}
}

// Address is [Port] as 127.0.0.1:PORT.
func Address(t testing.TB) string {
	t.Helper()
	return fmt.Sprint("127.0.0.1:", Port(t))
}

func reserve(address string) (net.PacketConn, error) {
	mark, err := net.ListenPacket("udp", address)
	if err != nil {
		return nil, err
	}
	probe, err := net.Listen("tcp", address)
	if err != nil {
		mark.Close()
		return nil, err
	}
	return mark, probe.Close()
}
