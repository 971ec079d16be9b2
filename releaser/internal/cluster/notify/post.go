package notify

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/report"
	"github.com/slipway/slipway/releaser/internal/httpx"
	"github.com/slipway/slipway/releaser/internal/webhook"
)

const (
	// urlKey is the default key of a receiver's Secret.
	urlKey = "url"
	// postTimeout bounds one request, with its reply.
	postTimeout = 10 * time.Second
	// maxRetryAfter bounds the wait that a receiver can ask for.
	maxRetryAfter = time.Hour
)

// A failure is a delivery that has not succeeded. Its text is made of this file's own words, never of an error
// or a reply: those may quote the URL, and with some services even the host's name is the secret.
type failure struct {
	text string
	// rejected says that the receiver may take other messages than this one.
	rejected   bool
	retryAfter time.Duration
}

func (o Options) address(ctx context.Context, r v1alpha1.Receiver) (*url.URL, *failure) {
	data, err := o.Secrets.Key(ctx, r.URLFrom, urlKey)
	if err != nil {
		return nil, &failure{text: report.Explain(err)} // it names only the Secret and its keys
	}
	u, err := webhook.ParseURL(string(data), o.PlainHTTP)
	if err != nil {
		const advice = "Store the webhook's URL alone, with no user name. For http, list its host in the operator's plainHTTP."
		return nil, &failure{text: fmt.Sprintf("secret %s does not hold an https URL. %s", r.URLFrom.SecretName, advice)}
	}
	return u, nil
}

func (o Options) post(ctx context.Context, u *url.URL, message any) *failure {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request, err := webhook.NewRequest(ctx, u, message)
	if err != nil {
		return &failure{text: "the request cannot be made. Check the URL in its Secret."}
	}
	response, err := o.Transport.RoundTrip(request)
	if err != nil {
		return &failure{text: describeError(errors.Join(err, ctx.Err()))}
	}
	defer response.Body.Close()
	if _, accepted := webhook.ReadReply(response); accepted {
		return nil
	}
	return describeReply(response)
}

func describeError(err error) string {
	switch {
	case errors.As(err, new(*net.DNSError)):
		return "its host's name does not resolve. Check the URL in its Secret."
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "its certificate is not trusted. Add its CA to the operator's caBundle."
	case errors.Is(err, syscall.ECONNREFUSED):
		return "it refuses the connection. Check that it runs, and the URL in its Secret."
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("it does not answer within %s. Check that it runs, and that the operator may reach it.", postTimeout)
	}
	return "the connection fails. Check the URL in its Secret, and the operator's proxy."
}

func describeReply(response *http.Response) *failure {
	status := response.StatusCode
	f := &failure{text: strings.TrimSpace(fmt.Sprintf("it answers %d %s", status, http.StatusText(status)))}
	switch {
	case status/100 == 3:
		f.text += ", and no redirect is followed. Store the final URL in its Secret."
	case httpx.TransientStatus(status):
		wait, _ := httpx.RetryAfter(response.Header)
		f.text, f.retryAfter = f.text+". The delivery is repeated.", min(wait, maxRetryAfter)
	case status/100 == 2:
		f.text, f.rejected = f.text+", but refuses the message. Store the URL of an incoming webhook in its Secret.", true
	default:
		f.text, f.rejected = f.text+". Check the URL in its Secret, and the receiver's type.", true
	}
	return f
}
