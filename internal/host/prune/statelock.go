package prune

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"stackbuild/internal/base/resources"
	"stackbuild/internal/packages/statedir"
)

const (
	lockRetryDelay = 20 * time.Millisecond
	// imageLockSuffix, added to the path of an unpacked image, names the file that a running job locks.
	imageLockSuffix = ".held"
)

// A StateLock is one command's shared lock on the state directory. While it is held, nothing there is removed.
type StateLock struct {
	home     statedir.Dir
	node     string
	maxSize  int64
	flock    *flock.Flock
	presence *presence
}

// AcquireStateLock waits for any prune to finish, and takes the shared lock. If no other command is running,
// it first removes the temporary files that killed commands left.
//
// It cannot fail. On a file system without locks the command goes ahead, and nothing is ever removed.
func AcquireStateLock(ctx context.Context, home statedir.Dir, maxSize int64) *StateLock {
	return acquireOnNode(ctx, home, resources.NodeID(), maxSize)
}

func acquireOnNode(ctx context.Context, home statedir.Dir, node string, maxSize int64) *StateLock {
	runIfUnused(home, node, func() { removeLeftovers(home) })

	shared := flock.New(home.LockFile())
	_, _ = shared.TryRLockContext(ctx, lockRetryDelay)
	presence := announce(home, node, roleUsing)
	for rolesOnOtherNodes(home, node, shortTimeout)[roleRemoving] {
		if err := sleep(ctx, pollInterval); err != nil {
			break
		}
	}
	return &StateLock{home: home, node: node, maxSize: maxSize, flock: shared, presence: presence}
}

// MaxSize returns the size limit that ReleaseAndPrune applies.
func (l *StateLock) MaxSize() int64 { return l.maxSize }

// ReleaseAndPrune releases the lock. If the state directory has grown and no other command is using it,
// it then brings the directory under its size limit.
func (l *StateLock) ReleaseAndPrune(ctx context.Context) (Outcome, error) {
	l.presence.withdraw()
	_ = l.flock.Close()
	if err := ctx.Err(); err != nil {
		return Outcome{}, err
	}
	if !hasGrown(l.home) || canPutOff(l.home, l.maxSize) {
		return Outcome{}, nil
	}

	var outcome Outcome
	var err error
	runIfUnused(l.home, l.node, func() {
		outcome, err = applyPolicy(ctx, l.home, l.node, Policy{MaxSize: l.maxSize, automatic: true})
	})
	return outcome, err
}

// NarrowToImage exchanges the lock on the whole state directory for one on a single unpacked image,
// so that a long job does not hold up pruning. If the image cannot be locked, the wider lock stays.
func (l *StateLock) NarrowToImage(rootFS string) {
	imageLock := flock.New(rootFS + imageLockSuffix)
	if locked, _ := imageLock.TryRLock(); !locked {
		return
	}
	statedir.Touch(imageLock.Path())

	// Announce the new role before giving up the old one, so that other nodes always see one of them.
	running := announce(l.home, l.node, roleRunning(filepath.Base(rootFS)))
	l.presence.withdraw()
	l.presence = running
	_ = l.flock.Close()
	l.flock = imageLock
}

// isImageLocked reports whether a job on this node may be running in an unpacked image.
func isImageLocked(rootFS string) bool {
	lock := newExclusiveLock(rootFS + imageLockSuffix)
	defer lock.Close()
	free, err := lock.TryLock()
	return !free && !errors.Is(err, fs.ErrNotExist)
}

// newExclusiveLock opens its file for writing, which NFS requires of an exclusive lock.
// Shared locks do not, so they also work on a read-only mount.
func newExclusiveLock(path string) *flock.Flock {
	return flock.New(path, flock.SetFlag(os.O_RDWR))
}

// runIfUnused calls remove if no command on any node is using the state directory, and keeps them out meanwhile.
func runIfUnused(home statedir.Dir, node string, remove func()) {
	lock := newExclusiveLock(home.LockFile())
	defer lock.Close()
	if locked, _ := lock.TryLock(); !locked {
		return
	}
	removal := announceRemoval(home, node, longTimeout)
	if removal == nil {
		return
	}
	defer removal.withdraw()
	remove()
}

// hasGrown reports whether anything was stored since the last prune, so that a cached build skips the measuring.
// The time of the lock file is that of the last prune. The engine's growth shows in the logs, as every solve has one.
func hasGrown(home statedir.Dir) bool {
	lastPrune := modTime(home.LockFile())
	for _, dir := range []string{home.Downloads(), home.Layers(), home.Logs(), home.RootFS()} {
		if !modTime(dir).Before(lastPrune) {
			return true
		}
	}
	return false
}
