// Package store keeps downloaded packages in the state directory, named by their SHA-256, and installs the programs
// that stackbuild itself runs, such as runc and uv.
//
// It combines three earlier packages: statedir says where a file is kept, index fetches it, and install unpacks a
// tool. Package resolve builds on it.
package store

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/moby/locker"
	"golang.org/x/sync/semaphore"

	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
	"stackbuild/internal/packages/statedir"
)

const (
	parallelDownloads = 6
	// largeFile is the size from which downloads have slots of their own. The largest file is the last to be unpacked,
	// so it must not wait behind the others, and nor should they wait for it.
	largeFile = 256 << 20
)

// A Store returns files that match their hash, and downloads those that it lacks.
type Store struct {
	Home statedir.Dir
	// Indexes is where downloads come from. Other users of the indexes share it, so that a command reads the settings
	// of pip and conda, and each index page, only once.
	Indexes *index.Indexes

	offline            bool
	meter              Meter
	downloadSlots      *semaphore.Weighted
	largeDownloadSlots *semaphore.Weighted
	// hashLocks keeps two goroutines from downloading the same file.
	hashLocks     *locker.Locker
	expireUVPages sync.Once
}

// New returns the store of a state directory. An offline store downloads only from file: URLs.
func New(ctx context.Context, home statedir.Dir, offline bool, meter Meter) *Store {
	return &Store{
		Home:               home,
		Indexes:            index.New(ctx, home),
		offline:            offline,
		meter:              meter,
		downloadSlots:      semaphore.NewWeighted(parallelDownloads),
		largeDownloadSlots: semaphore.NewWeighted(parallelDownloads),
		hashLocks:          locker.New(),
	}
}

// Get returns the path of a pinned file. A stored copy is hashed again, and downloaded again if it is corrupt.
func (s *Store) Get(ctx context.Context, file lock.File) (string, error) {
	s.hashLocks.Lock(file.SHA256)
	defer s.hashLocks.Unlock(file.SHA256) //nolint:errcheck // It fails only for a name that is not locked.

	path := s.pathOf(file.SHA256)
	if hasHash(ctx, path, file.SHA256) {
		statedir.Touch(path)
		return path, nil
	}
	if _, err := s.download(ctx, file); err != nil {
		return "", err
	}
	return path, nil
}

// Links lists a package's files on the machine's indexes, for advice that can do without them.
// It returns none if the store is offline or no index answers.
func (s *Store) Links(ctx context.Context, pkg string) []index.Link {
	if s.offline {
		return nil
	}
	pip, err := s.Indexes.Pip()
	if err != nil {
		return nil
	}
	links, _ := pip.Links(ctx, pkg)
	return links
}

// Put stores a file that was not downloaded, such as a member of a bundle, and checks that it has the given hash.
func (s *Store) Put(sha256 string, content io.Reader) error {
	saved, err := s.save(lock.File{}, content, NoMeter{})
	if err != nil {
		return err
	}
	if saved.SHA256 != sha256 {
		return errors.New("its content does not match its hash")
	}
	return nil
}

// Complete returns the file with its hash and size filled in. It downloads the file only if it must.
func (s *Store) Complete(ctx context.Context, file lock.File) (lock.File, error) {
	if file.SHA256 == "" {
		return s.download(ctx, file)
	}
	if file.Size != 0 {
		return file, nil
	}
	if _, err := os.Stat(s.pathOf(file.SHA256)); err != nil && !s.offline {
		file.Size = s.Indexes.Size(ctx, file)
		if file.Size != 0 {
			return file, nil
		}
	}

	path, err := s.Get(ctx, file)
	if err != nil {
		return file, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return file, err
	}
	file.Size = info.Size()
	return file, nil
}

// DownloadTemporary downloads a file into the scratch directory. The caller removes it after use.
//
// The stackbuild command does not call it. It is for tools/fill-catalogue, which reads more wheels than a disk holds.
func (s *Store) DownloadTemporary(ctx context.Context, file lock.File) (string, error) {
	file, err := s.download(ctx, file)
	if err != nil {
		return "", err
	}
	temporary := filepath.Join(s.Home.Scratch(), file.SHA256)
	if err := os.Rename(s.pathOf(file.SHA256), temporary); err != nil {
		return "", err
	}
	return temporary, nil
}

func (s *Store) pathOf(sha256 string) string {
	return filepath.Join(s.Home.Downloads(), sha256)
}

// hasHash reports whether a file can be read and has the given SHA-256.
func hasHash(ctx context.Context, path, want string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	hash, _, err := copyAndHash(io.Discard, layer.Interruptible(ctx, file))
	return err == nil && hash == want
}
