package validate

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func secrets(_ context.Context, name string) (map[string][]byte, error) {
	switch name {
	case "token":
		return map[string][]byte{"token": []byte("hush-token\n")}, nil
	case "basic":
		return map[string][]byte{"username": []byte("ann"), "password": []byte("hush")}, nil
	case "other":
		return map[string][]byte{"key": []byte("hush")}, nil
	}
	return nil, errors.New("not found")
}

const vector = `{"status":"success","data":{"resultType":"vector","result":[{"metric":{},"value":[1,"1"]}]}`

func product(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	switch path, _ := strings.CutSuffix(r.URL.Path, "/api/v1/query"); path {
	case "/ok":
		fmt.Fprint(w, vector+"}")
	case "/private":
		if r.Header.Get("Authorization") != "Bearer hush-token" && user+":"+password != "ann:hush" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, vector+"}")
	case "/echo":
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"status":"error","errorType":"internal","error":"got %s %s"}`, r.Header.Get("Authorization"), password)
	case "/partial":
		fmt.Fprint(w, vector+`,"warnings":["store eu is down"]}`)
	case "/advice":
		fmt.Fprint(w, vector+`,"warnings":["PromQL info: metric might not be a counter"]}`)
	case "/page":
		fmt.Fprint(w, "<html>hush")
	case "/moved":
		http.Redirect(w, r, "/ok", http.StatusFound)
	case "/huge":
		_, _ = w.Write(make([]byte, maxAnswer+1))
	case "/slow":
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	case "/hangup":
		panic(http.ErrAbortHandler)
	default:
		http.NotFound(w, r)
	}
}

func TestEndpoints(t *testing.T) {
	secure := httptest.NewUnstartedServer(http.HandlerFunc(product))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	plain := serve(t, product)
	// It stands in for the API server, for an account that may only GET.
	cluster := serve(t, func(w http.ResponseWriter, r *http.Request) {
		path, found := strings.CutPrefix(r.URL.Path, "/k8s/api/v1/namespaces/shop/services/http:web:80/proxy")
		switch {
		case r.Method != http.MethodGet || r.Header.Get("Authorization") != "Bearer hush-cluster":
			http.Error(w, `{"kind":"Status","code":403,"message":"forbidden"}`, http.StatusForbidden)
		case !found:
			http.Error(w, `{"kind":"Status","code":404,"message":"no such service"}`, http.StatusNotFound)
		case path == "/dir/" && r.URL.RawQuery == "full=1":
		default:
			r.URL.Path = path
			product(w, r)
		}
	})
	places := strings.NewReplacer("PLAIN", plain, "SECURE", secure.URL, "WEB", "namespace: shop, name: web, port: 80",
		"CA", fmt.Sprintf("%q", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	const probe, query = "probes: [{name: p, %s}]", "prometheus: {%s}\nqueries: [{name: q, query: up, min: 1}]"
	for _, c := range []struct {
		kind, spec, want string
		// blocks says that the upgrade must not begin.
		blocks bool
	}{
		{probe, "url: PLAIN/ok, contains: success", "passed", false},
		{probe, "url: PLAIN/page, contains: v2", `does not contain "v2"`, false},
		{probe, "url: 'PLAIN/gone?key=hush'", "/gone answers with status 404", false},
		{probe, "url: PLAIN/gone, status: 404", "passed", false},
		{probe, "url: PLAIN/ok, status: 204", "status 200, not 204", false},
		{probe, "url: PLAIN/moved", "status 302", false},
		{probe, "url: PLAIN/slow, timeout: 50ms", "did not answer within 50ms", false},
		{probe, "url: 'PLAIN/hangup?key=hush'", "/hangup: EOF", false},
		{probe, "url: PLAIN/huge, contains: x", "larger than 8 MiB", false},
		{probe, "url: PLAIN/private, secretName: token", "passed", false},
		{probe, "url: PLAIN/private, secretName: other", "holds no credentials", true},
		{probe, "url: PLAIN/private, secretName: missing", "reading Secret missing: not found", true},
		{probe, "url: '" + strings.Replace(plain, "//", "//ann:hush@", 1) + "'", "without credentials", true},
		{probe, "url: SECURE/ok, caBundle: CA", "passed", false},
		{probe, "url: SECURE/ok", "certificate in caBundle", true},
		{probe, "url: SECURE/ok, caBundle: LS0t", "holds no certificate", true},
		{probe, "service: {WEB, path: '/dir/?full=1'}", "passed", false},
		{probe, "service: {WEB, path: /gone}, status: 404", "passed", false},
		{probe, "service: {namespace: shop, name: typo, port: 80}, status: 404", "no such service", false},
		{probe, "service: {WEB, path: /a/../ok}", "is not valid", true},
		{query, "url: PLAIN/private/, secretName: basic", "passed", false},
		{query, "url: SECURE/private, secretName: token, caBundle: CA", "passed", false},
		{query, "url: PLAIN/private", "client error: 401", true},
		{query, "url: PLAIN/echo, secretName: token", "got Bearer ***", true},
		{query, "url: PLAIN/echo, secretName: basic", "got Basic *** ***", true},
		{query, "url: PLAIN/partial", "may be partial: store eu is down", true},
		{query, "url: PLAIN/advice", "passed", false},
		{query, "url: PLAIN/page", "does not answer as Prometheus does", true},
		{query, "url: PLAIN/huge", "larger than 8 MiB", true},
		{query, "url: PLAIN/slow, timeout: 50ms", "did not answer within 50ms", true},
		{query, "service: {WEB, path: /ok}", "passed", false},
	} {
		t.Run(c.spec, func(t *testing.T) {
			w := newWatch(c.kind, places.Replace(c.spec))
			w.Transport, w.Secret, w.Cluster = &http.Transport{}, secrets, &rest.Config{Host: cluster + "/k8s", BearerToken: "hush-cluster"}
			err := w.baseline(t.Context())
			if (err != nil) != c.blocks || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("baseline: %v", err)
			}
			got := w.once(t.Context())
			if !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if said := fmt.Sprint(err, got, string(w.stored)); strings.Contains(said, "hush") || strings.Contains(said, base64.StdEncoding.EncodeToString([]byte("ann:hush"))) {
				t.Errorf("a secret shows: %s", said)
			}
		})
	}
}
