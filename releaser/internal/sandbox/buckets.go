package sandbox

import (
	"crypto/md5"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// ServiceBucket has keys such as "bucket acme-charts: put edge/index.yaml".
const ServiceBucket Service = "bucket"

// BucketCDN serves each bucket to everybody, at BucketCDN + "/" + its name.
const BucketCDN = "https://cdn.example"

// Buckets is S3 and Google Cloud Storage, over the same buckets. A request is
// authorized if its Authorization header holds the sandbox's Token. Signatures are not checked.
type Buckets struct {
	sandbox *Sandbox
	host    string

	mu         sync.Mutex
	buckets    map[string]*objectStore
	generation int64
}

// A BucketPolicy says what a bucket allows. The zero one allows all to the Token, and nothing to others.
type BucketPolicy struct {
	// Deny lists what the Token may not do, of "list", "get", "put", "delete", "acl" (reading one) and "set acl".
	Deny []string
	// Public lets everybody get its objects, whatever their ACLs.
	Public bool
	// IgnoreConditions writes whatever the request's condition, as old S3 servers do.
	IgnoreConditions bool
}

// An Object is a file in a bucket.
type Object struct {
	Data, ContentType, CacheControl string
	// Public says that its own ACL lets everybody read it.
	Public bool

	generation int64
}

func (o Object) etag() string { return fmt.Sprintf(`"%x"`, md5.Sum([]byte(o.Data))) }

type objectStore struct {
	policy  BucketPolicy
	objects map[string]Object
}

// StartBuckets adds the service to a sandbox, with empty buckets of these names.
func (s *Sandbox) StartBuckets(names ...string) (*Buckets, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &Buckets{sandbox: s, host: listener.Addr().String(), buckets: map[string]*objectStore{}, generation: 1 << 50}
	for _, name := range names {
		b.buckets[name] = &objectStore{objects: map[string]Object{}}
	}
	server := &http.Server{Handler: s.front(b.route)}
	s.servers = append(s.servers, server)
	go server.Serve(listener) //nolint:errcheck // it returns only once Close has asked it to
	return b, nil
}

// Transport takes every request to the fake, whichever cloud it is meant for.
func (b *Buckets) Transport() http.RoundTripper { return carrier{b.host, b.sandbox.carrier} }

// SetPolicy replaces a bucket's policy.
func (b *Buckets) SetPolicy(bucket string, policy BucketPolicy) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.buckets[bucket].policy = policy
}

// Objects returns what a bucket holds, by key.
func (b *Buckets) Objects(bucket string) map[string]Object {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.buckets[bucket].objects)
}

// Put writes an object, as another tool would.
func (b *Buckets) Put(bucket, key string, object Object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.put(b.buckets[bucket], key, object)
}

// Delete removes an object, as another tool would.
func (b *Buckets) Delete(bucket, key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.buckets[bucket].objects, key)
}

func (b *Buckets) put(in *objectStore, key string, object Object) Object {
	b.generation++
	object.generation = b.generation
	in.objects[key] = object
	return object
}

// An objectRequest is a request of either API.
type objectRequest struct {
	verb, bucket, key string // the key of a list is its prefix
	// ifVersion is an ETag or a generation.
	ifVersion string
	ifAbsent  bool
	object    Object
	// after is the key after which a list goes on.
	after string
	// broken says that its body was cut off.
	broken     bool
	authorized bool
	// deleteToReplace is Google's rule.
	deleteToReplace bool
}

// An objectReply is what either API has to spell. Code is S3's name of an error.
type objectReply struct {
	status int
	code   string
	object Object
	keys   []string
	next   string
}

// listPage is small, so that clients must ask for more.
const listPage = 3

func (b *Buckets) route(r *http.Request) call {
	parse, send := parseS3, sendS3
	origin := r.Header.Get(originHeader)
	if strings.HasSuffix(origin, ".googleapis.com") {
		parse, send = parseGCS, sendGCS
	}
	req := parse(r)
	req.authorized = origin == BucketCDN || strings.Contains(r.Header.Get("Authorization"), b.sandbox.Token)
	b.mu.Lock()
	defer b.mu.Unlock()
	// A request for a version of an absent object cannot change anything.
	in := b.buckets[req.bucket]
	hopeless := in == nil || req.ifVersion != "" && in.objects[req.key].generation == 0
	return call{service: ServiceBucket, subject: req.bucket, action: req.verb + " " + req.key,
		write: (req.verb == "put" || req.verb == "delete") && !hopeless,
		serve: func(w http.ResponseWriter) { send(w, req, b.apply(req)) }}
}

func (b *Buckets) apply(req objectRequest) objectReply {
	b.mu.Lock()
	defer b.mu.Unlock()
	in := b.buckets[req.bucket]
	if in == nil {
		return objectReply{status: http.StatusNotFound, code: "NoSuchBucket"}
	}
	old, found := in.objects[req.key]
	conditional := !in.policy.IgnoreConditions
	switch {
	case req.broken:
		return objectReply{status: http.StatusBadRequest, code: "IncompleteBody"}
	case !in.allows(req, old, found):
		return objectReply{status: http.StatusForbidden, code: "AccessDenied"}
	case req.verb == "list":
		return in.list(req)
	case !found && (req.verb != "put" || conditional && req.ifVersion != "" && !req.deleteToReplace):
		return objectReply{status: http.StatusNotFound, code: "NoSuchKey"}
	case conditional && (req.ifAbsent && found || req.ifVersion != "" && req.ifVersion != old.etag() && req.ifVersion != strconv.FormatInt(old.generation, 10)):
		return objectReply{status: http.StatusPreconditionFailed, code: "PreconditionFailed"}
	case req.verb == "put":
		return objectReply{status: http.StatusOK, object: b.put(in, req.key, req.object)}
	case req.verb == "delete":
		delete(in.objects, req.key)
		return objectReply{status: http.StatusNoContent}
	}
	return objectReply{status: http.StatusOK, object: old}
}

func (s *objectStore) allows(req objectRequest, old Object, found bool) bool {
	may := func(verb string) bool { return req.authorized && !slices.Contains(s.policy.Deny, verb) }
	switch {
	case req.verb == "get" && !found: // only one who may list learns that it is absent
		return may("get") && may("list")
	case req.verb == "get" && (old.Public || s.policy.Public):
		return true
	case req.verb == "put" && req.object.Public && !may("set acl"):
		return false
	case req.verb == "put" && found && req.deleteToReplace:
		return may("put") && may("delete")
	}
	return may(req.verb)
}

func (s *objectStore) list(req objectRequest) objectReply {
	reply := objectReply{status: http.StatusOK}
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if name, below := strings.CutPrefix(key, req.key); below && !strings.Contains(name, "/") && key > req.after {
			reply.keys = append(reply.keys, key)
		}
	}
	if len(reply.keys) > listPage {
		reply.keys, reply.next = reply.keys[:listPage], reply.keys[listPage-1]
	}
	return reply
}

func sendObject(w http.ResponseWriter, object Object) {
	w.Header().Set("Content-Type", object.ContentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(object.Data)))
	w.Header().Set("Cache-Control", object.CacheControl)
	w.Header().Set("ETag", object.etag())
	w.Header().Set("X-Goog-Generation", strconv.FormatInt(object.generation, 10))
	_, _ = w.Write([]byte(object.Data))
}
