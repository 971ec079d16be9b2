package sandbox

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// Sigstore fakes a runner's OIDC endpoint, Fulcio with its certificate log, Rekor v1
// and v2, and a timestamp authority. It shares no code with sigstore-go.
type Sigstore struct {
	// URL is that of Fulcio and of both Rekors.
	URL string

	sandbox              *Sandbox
	issuerKey, ctKey     *ecdsa.PrivateKey
	rekorKey             *ecdsa.PrivateKey
	rekorV2Key           ed25519.PrivateKey
	rootCA, intermediate authority
	stamper              authority

	mu        sync.Mutex
	workflows map[string]Workflow // by request token
	v1, v2    tree
	entries   map[string]object // Rekor v1's, by id
}

// A Workflow is what a certificate says of a job.
type Workflow struct {
	Identity, Issuer string
	// Repository is the URL of the one that the job runs for.
	Repository string
	// Commit is the one that it runs on. The default is all zeros.
	Commit string
}

// An authority is a certificate with its key.
type authority struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

func newKey() *ecdsa.PrivateKey {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // fails only for an unknown curve
	return key
}

// newAuthority signs a new key with parent, or with itself. It is valid on any clock that a test may set.
func newAuthority(template x509.Certificate, parent *authority) (authority, error) {
	template.NotBefore, template.NotAfter = time.Unix(1, 0), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageDigitalSignature
	a := authority{&template, newKey()}
	if parent == nil {
		parent = &a
	}
	var err error
	a.Certificate, err = parent.issue(&template, a.key.Public())
	return a, err
}

func (a authority) issue(template *x509.Certificate, subject crypto.PublicKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, a.Certificate, subject, a.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func newSigstore(s *Sandbox) (_ *Sigstore, err error) {
	g := &Sigstore{sandbox: s, issuerKey: newKey(), ctKey: newKey(), rekorKey: newKey(), workflows: map[string]Workflow{}}
	g.entries = map[string]object{}
	if _, g.rekorV2Key, err = ed25519.GenerateKey(rand.Reader); err != nil {
		return nil, err
	}
	// gh picks a trusted root by the organisation of a certificate's issuer.
	subject := func(name string) pkix.Name { return pkix.Name{CommonName: name, Organization: []string{"sandbox"}} }
	if g.rootCA, err = newAuthority(x509.Certificate{Subject: subject("sandbox")}, nil); err != nil {
		return nil, err
	}
	if g.stamper, err = newStamper(g.rootCA); err != nil {
		return nil, err
	}
	g.intermediate, err = newAuthority(x509.Certificate{Subject: subject("sandbox intermediate"), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning}}, &g.rootCA)
	return g, err
}

func (g *Sigstore) routes(mux *http.ServeMux) {
	mux.Handle("GET /token", g.route("issue token", false, g.issueToken))
	mux.Handle("POST /api/v2/signingCert", g.route("issue certificate", false, g.issueCertificate))
	mux.Handle("POST /api/v1/log/entries", g.route("log entry", true, g.addEntry))
	mux.Handle("GET /api/v1/log/entries/{id}", g.route("get entry", false, g.getEntry))
	mux.Handle("POST /api/v1/log/entries/retrieve", g.route("find entries", false, g.findEntries))
	mux.Handle("POST /api/v2/log/entries", g.route("log entry v2", true, g.addEntryV2))
	mux.Handle("POST "+timestampPath, g.sandbox.front(func(r *http.Request) call {
		return call{service: ServiceSigstore, action: "issue timestamp", serve: func(w http.ResponseWriter) { g.issueTimestamp(w, r) }}
	}))
}

func (g *Sigstore) route(action string, write bool, serve func(*http.Request) reply) http.Handler {
	return g.sandbox.front(func(r *http.Request) call {
		return call{service: ServiceSigstore, action: action, write: write, serve: func(w http.ResponseWriter) { serve(r).send(w) }}
	})
}

// Transport returns a transport that carries every request to this Sigstore, whatever its host.
func (g *Sigstore) Transport() http.RoundTripper {
	return carrier{strings.TrimPrefix(g.URL, "http://"), g.sandbox.carrier}
}

// Job starts a job with id-token: write, and returns its ACTIONS_ID_TOKEN_REQUEST_URL and _TOKEN.
func (g *Sigstore) Job(w Workflow) (requestURL, requestToken string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	requestToken = "request-" + rand.Text()
	g.workflows[requestToken] = w
	return g.URL + "/token?api-version=2.0", requestToken
}

type oidcClaims struct {
	jwt.RegisteredClaims
	Workflow Workflow `json:"workflow"`
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func (g *Sigstore) issueToken(r *http.Request) reply {
	g.mu.Lock()
	w, known := g.workflows[bearer(r)]
	g.mu.Unlock()
	if !known {
		return problem(http.StatusUnauthorized, "Bad request token "+bearer(r))
	}
	claims := oidcClaims{jwt.RegisteredClaims{Issuer: w.Issuer, Subject: "repo:" + w.Repository, Audience: r.URL.Query()["audience"],
		ExpiresAt: jwt.NewNumericDate(g.sandbox.now().Add(5 * time.Minute))}, w}
	token, err := jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(g.issuerKey)
	if err != nil {
		return problem(http.StatusInternalServerError, err.Error())
	}
	return reply{status: http.StatusOK, body: map[string]string{"value": token}}
}

func signDigest(key *ecdsa.PrivateKey, message []byte) []byte {
	digest := sha256.Sum256(message)
	signature, _ := ecdsa.SignASN1(rand.Reader, key, digest[:]) // fails only for a broken key
	return signature
}

func publicDER(key crypto.Signer) []byte {
	der, _ := x509.MarshalPKIXPublicKey(key.Public()) // fails only for an unknown curve
	return der
}

func keyID(key *ecdsa.PrivateKey) []byte {
	id := sha256.Sum256(publicDER(key))
	return id[:]
}

// object is JSON whose schema belongs to the service that is imitated.
type object = map[string]any

// always is a period that holds any time that a test may set.
func always() object { return object{"start": "1970-01-01T00:00:01Z"} }

// TrustedRoot returns this Sigstore's trusted_root.json.
func (g *Sigstore) TrustedRoot() []byte {
	log := func(id []byte, key crypto.Signer, details string) object {
		return object{"baseUrl": g.URL, "hashAlgorithm": "SHA2_256", "logId": object{"keyId": id},
			"publicKey": object{"rawBytes": publicDER(key), "keyDetails": details, "validFor": always()}}
	}
	issuer := func(uri string, a authority) []object {
		return []object{{"uri": uri, "subject": object{"commonName": "sandbox"}, "validFor": always(),
			"certChain": object{"certificates": []object{{"rawBytes": a.Raw}, {"rawBytes": g.rootCA.Raw}}}}}
	}
	const p256 = "PKIX_ECDSA_P256_SHA_256"
	return indented(object{
		"mediaType":              "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
		"tlogs":                  []object{log(keyID(g.rekorKey), g.rekorKey, p256), log(g.rekorV2ID(), g.rekorV2Key, "PKIX_ED25519")},
		"ctlogs":                 []object{log(keyID(g.ctKey), g.ctKey, p256)},
		"certificateAuthorities": issuer(g.URL, g.intermediate),
		"timestampAuthorities":   issuer(g.URL+timestampPath, g.stamper),
	})
}

// SigningConfig returns a signing_config.json under which the Rekors of these API
// versions take entries. Any other is listed with a period that has ended.
func (g *Sigstore) SigningConfig(rekorVersions ...int) []byte {
	service := func(url string, version int, period object) object {
		return object{"url": url, "majorApiVersion": version, "validFor": period, "operator": "sandbox"}
	}
	var logs []object
	for _, version := range []int{2, 1} {
		period := always()
		if !slices.Contains(rekorVersions, version) {
			period["end"] = "1970-01-01T00:00:02Z"
		}
		logs = append(logs, service(g.URL, version, period))
	}
	return indented(object{
		"mediaType":       "application/vnd.dev.sigstore.signingconfig.v0.2+json",
		"caUrls":          []object{service(g.URL, 1, always())},
		"rekorTlogUrls":   logs,
		"rekorTlogConfig": object{"selector": "ANY"},
		"tsaUrls":         []object{service(g.URL+timestampPath, 1, always())},
		"tsaConfig":       object{"selector": "ANY"},
	})
}

func indented(o object) []byte {
	data, _ := json.MarshalIndent(o, "", "  ")
	return append(data, '\n')
}
