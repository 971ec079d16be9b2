// Command serve runs the sandbox for programs that cannot import it, such as
// the benchmarks.
//
//	serve DIR OWNER/NAME
//
// It makes that repository, and prints one line of JSON that says where things
// are. Then it reads durations from its standard input, one a line. It answers
// each with a line that lists the requests since the last answer, and from then
// on delays every request by that long. It stops at the end of its input.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/slipway/slipway/releaser/internal/sandbox"
)

type addresses struct {
	Server, API, Pages, Registry string
	Token                        string
	GitDir                       string
}

type request struct {
	At    time.Time
	Key   string
	Write bool
}

// A recorder notes each request, and holds it up.
type recorder struct {
	mu       sync.Mutex
	delay    time.Duration
	requests []request
}

func (r *recorder) intercept(seen sandbox.Request) sandbox.Fault {
	r.mu.Lock()
	r.requests = append(r.requests, request{time.Now(), seen.Key, seen.Write})
	delay := r.delay
	r.mu.Unlock()
	time.Sleep(delay)
	return sandbox.Fault{}
}

func (r *recorder) restart(delay time.Duration) (requests []request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests, r.requests, r.delay = r.requests, nil, delay
	return requests
}

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: serve DIR OWNER/NAME")
		os.Exit(2)
	}
	if err := serve(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "serve:", err)
		os.Exit(1)
	}
}

func serve(dir, repository string) (err error) {
	box, err := sandbox.Start(sandbox.Options{Dir: dir, Env: os.Environ(), Settings: sandbox.Settings{RegistryAuth: true, KeepDraftTags: true}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Close()) }()
	gitDir, err := box.GitHub.CreateRepo(repository)
	if err != nil {
		return err
	}
	var seen recorder
	box.Intercept(seen.intercept)

	in, out := bufio.NewScanner(os.Stdin), json.NewEncoder(os.Stdout)
	err = out.Encode(addresses{box.GitHub.URL, box.GitHub.APIURL, box.GitHub.PagesURL(repository, "gh-pages"), box.Registry.Host, box.Token, gitDir})
	for err == nil && in.Scan() {
		var delay time.Duration
		if delay, err = time.ParseDuration(in.Text()); err == nil {
			box.Wait()
			err = out.Encode(seen.restart(delay))
		}
	}
	return errors.Join(err, in.Err())
}
