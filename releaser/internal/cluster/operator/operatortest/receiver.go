package operatortest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
)

// ReceiverToken is the secret part of a [Receiver]'s URL.
const ReceiverToken = "s3cr3t-webhook-token"

// A Receiver is a webhook on loopback.
type Receiver struct {
	// URL ends in [ReceiverToken].
	URL string
	// While Down it answers 503, with its URL. While Hanging it takes a message, and never answers.
	Down, Hanging atomic.Bool

	mu       sync.Mutex
	messages []Message
}

// A Message is what a [Receiver] has taken. One in Slack's format has only Text.
type Message struct {
	v1alpha1.Notification
	Kind, Name, Product, Cluster, Text string
}

// NewReceiver starts one, which ends with the test.
func NewReceiver(t testing.TB) *Receiver {
	r := &Receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var m Message
		if err := json.NewDecoder(request.Body).Decode(&m); err != nil || request.URL.Path != "/"+ReceiverToken || r.Down.Load() {
			http.Error(w, fmt.Sprint(request.URL, err), http.StatusServiceUnavailable)
			return
		}
		hanging := r.Hanging.Load()
		r.mu.Lock()
		r.messages = append(r.messages, m)
		r.mu.Unlock()
		if hanging {
			select {
			case <-request.Context().Done():
			case <-t.Context().Done():
			}
		}
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL + "/" + ReceiverToken
	return r
}

// Messages returns all so far, oldest first.
func (r *Receiver) Messages() []Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.messages)
}

// Events returns the type and tag of each message, such as "UpgradeSucceeded v1.1.0".
func (r *Receiver) Events() (events []string) {
	for _, m := range r.Messages() {
		events = append(events, string(m.Type)+" "+m.Tag)
	}
	return events
}
