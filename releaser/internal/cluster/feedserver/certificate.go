package feedserver

import (
	"crypto/tls"
	"sync/atomic"
)

// LoadTLS returns a configuration that reads the files at each handshake, so that a renewed certificate
// needs no restart. While they do not make a pair, as in the middle of a renewal, it keeps to the last one.
func LoadTLS(certFile, keyFile string) (*tls.Config, error) {
	var last atomic.Pointer[tls.Certificate]
	load := func() error {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err == nil {
			last.Store(&pair)
		}
		return err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		_ = load() // the last pair stays
		return last.Load(), nil
	}}, load()
}
