package git

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
)

// A Scratch is a private repository in a temporary folder. It is safe for
// concurrent use.
//
// It has two stores. The history store holds commits with all their ancestors,
// and is the only one whose content a server is told about. The pool reads from
// it and from the checkout, and takes everything that comes without its past:
// snapshots, single files and new commits.
type Scratch struct {
	dir      string
	checkout *Checkout // may be nil
	history  runner
	pool     runner
	objects  *objectReader // of the pool
	listers  listers

	fetching    sync.Mutex // one fetch of history at a time
	fetchingTip sync.Map   // of *sync.Mutex, by commit

	mu      sync.Mutex
	fetched map[ID]bool // in the history store
	source  Remote      // where history came from
	tips    map[ID]bool // in the pool: true if fetched without parents, false if made here
}

// NewScratch makes an empty Scratch, whose git commands run with env. The
// checkout, which may be nil, lends its objects and its settings for reaching
// servers. The caller must call [Scratch.Close].
func NewScratch(env []string, checkout *Checkout) (*Scratch, error) {
	dir, err := os.MkdirTemp("", "slipway-git-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, err
	}
	s := &Scratch{dir: dir, checkout: checkout, fetched: map[ID]bool{}, tips: map[ID]bool{}}
	s.history = newRunner(dir, env).in(dir)
	historyDir := filepath.Join(dir, "objects")
	lenders := []string{historyDir}
	err = initBare(dir)
	if checkout != nil {
		s.history = s.history.with(checkout.access...)
		lenders = append(lenders, checkout.objectDir())
	}
	if s.borrowsHistory() {
		err = errors.Join(err, borrow(historyDir, checkout.objectDir()))
	}
	s.pool = s.history.withEnv("GIT_OBJECT_DIRECTORY=" + s.poolDir())
	s.objects = &objectReader{git: s.pool}
	if err := errors.Join(err, borrow(s.poolDir(), lenders...)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close removes the Scratch.
func (s *Scratch) Close() error {
	s.objects.close()
	s.listers.close()
	return os.RemoveAll(s.dir)
}

func (s *Scratch) poolDir() string { return filepath.Join(s.dir, "pool") }

// borrowsHistory reports whether the checkout's commits can stand in for a
// fetch. Those of a shallow or partial clone would hide what it lacks.
func (s *Scratch) borrowsHistory() bool { return s.checkout != nil && s.checkout.complete() }
