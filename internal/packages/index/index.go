// Package index finds and fetches files on the package indexes that this machine's pip and conda are configured for.
// It contains no default index: it asks those clients for theirs.
//
// The files are organised by job:
//
//	pip.go, conda.go, condasettings.go  read the clients' settings
//	pipcache.go                         keeps pip's answers from one command to the next
//	condadefault.go, python.go          ask for the default channel, and run Python
//	locations.go                        decides where to look for a package
//	simple.go, simplejson.go            read what a Python index lists
//	releases.go, repodata.go            list releases, and read what a conda channel lists
//	debian.go                           lists and fetches Debian's packages, through apt
//	download.go                         finds and fetches a pinned file
//	client.go, transport.go             speak HTTP
//	git.go, gitrun.go                   fetch commits
//	check.go                            tells whether a pinned file is still available
//
// It does not verify or keep what it fetches. Package store, which builds on it, does both.
package index

import (
	"context"
	"errors"
	"sync"

	"stackbuild/internal/packages/statedir"
)

// ErrNotFound means that an index answered, and does not have a file.
var ErrNotFound = errors.New("not found")

// Indexes gives access to the machine's Python indexes and its conda channel.
// It reads each client's settings on first use, so a command that downloads nothing starts neither client.
type Indexes struct {
	pip     func() (*Pip, error)
	conda   func() (*Conda, error)
	scratch string
}

// New returns the machine's indexes. To find the conda channel, it may later install py-rattler in the state directory.
func New(ctx context.Context, home statedir.Dir) *Indexes {
	return &Indexes{
		pip:     sync.OnceValues(func() (*Pip, error) { return loadPip(ctx, home) }),
		conda:   sync.OnceValues(func() (*Conda, error) { return loadConda(ctx, home.Tools()) }),
		scratch: home.Scratch(),
	}
}

// Pip returns the indexes of wheels and source archives.
func (i *Indexes) Pip() (*Pip, error) { return i.pip() }

// Conda returns the conda channel.
func (i *Indexes) Conda() (*Conda, error) { return i.conda() }
