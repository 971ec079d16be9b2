package github_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/publish/github"
)

// A fixedAnswer answers every request itself.
type fixedAnswer struct {
	status int
	body   string
}

func (a fixedAnswer) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: a.status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(a.body)), Request: r}, nil
}

func TestOnlyAPlainRefusalFailsTheCheckOfAttestations(t *testing.T) {
	for answer, want := range map[fixedAnswer]string{
		{422, `{"message": "Invalid request."}`}: "proven",
		{400, ``}:                                "proven",
		{201, ``}:                                "proven",
		{201, `{"id": 1}`}:                       "proven",
		{500, ``}:                                "in doubt",
		{404, `{"message": "Not Found"}`}:        "in doubt",
		{403, `{"message": "The bundle is not allowed"}`}:              "in doubt",
		{403, `{"message": "Resource not accessible by integration"}`}: "refused",
		{401, `{"message": "Bad credentials"}`}:                        "refused",
	} {
		client, err := github.New(github.DefaultAPIURL, "a-token", answer)
		if err != nil {
			t.Fatal(err)
		}
		got := "proven"
		doubt, err := client.CheckAttest(t.Context(), "acme/gull")
		if err != nil {
			got = "refused"
		} else if doubt != "" {
			got = "in doubt"
		}
		if got != want {
			t.Errorf("after %v the right is %s, want %s: %s%v", answer, got, want, doubt, err)
		}
	}
}
