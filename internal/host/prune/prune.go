// Package prune removes what is no longer needed from the state directory, and keeps it under its size limit.
//
// Every command holds a shared lock ([StateLock]) while it uses the directory, and whatever removes anything holds
// the same lock exclusively. So nothing that a running command needs is removed, and the kernel releases the lock of
// a command that is killed. On some shared file systems a lock is seen by only one node, so commands also announce
// themselves with files (presence.go).
//
// A prune lists and measures the directory's items (scan.go), finds those that lock files pin (pinned.go),
// selects what to remove (policy.go), removes it, and adds up the sizes (outcome.go).
package prune

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/gofrs/flock"

	"stackbuild/internal/base/atomicfile"
	"stackbuild/internal/base/resources"
	"stackbuild/internal/buildkit/engine"
	"stackbuild/internal/packages/statedir"
)

// Prune applies a policy as soon as no command is using the state directory. If it has to wait, it calls onWait once.
func Prune(ctx context.Context, home statedir.Dir, policy Policy, onWait func()) (Outcome, error) {
	node := resources.NodeID()
	if policy.DryRun {
		return applyPolicy(ctx, home, node, policy)
	}

	lock, removal, err := waitForAllNodes(ctx, home, node, sync.OnceFunc(onWait))
	if err != nil {
		return Outcome{}, err
	}
	defer lock.Close()
	defer removal.withdraw()

	removeLeftovers(home)
	return applyPolicy(ctx, home, node, policy)
}

// waitForAllNodes waits until no command on any node is using the state directory.
// It returns the exclusive lock, which keeps this node's commands out, and the presence that keeps the others out.
func waitForAllNodes(
	ctx context.Context, home statedir.Dir, node string, onWait func(),
) (*flock.Flock, *presence, error) {
	for {
		lock, err := waitForThisNode(ctx, home, onWait)
		if err != nil {
			return nil, nil, err
		}
		if removal := announceRemoval(home, node, shortTimeout); removal != nil {
			return lock, removal, nil
		}

		// This node's commands may go ahead meanwhile.
		// The delay is random so that two nodes that both want to prune do not keep colliding.
		_ = lock.Close()
		onWait()
		if err := sleep(ctx, pollInterval+rand.N(pollInterval)); err != nil {
			return nil, nil, err
		}
	}
}

// waitForThisNode waits until no command on this node is using the state directory, and returns the exclusive lock.
func waitForThisNode(ctx context.Context, home statedir.Dir, onWait func()) (*flock.Flock, error) {
	lock := newExclusiveLock(home.LockFile())
	locked, err := lock.TryLock()
	if err == nil && !locked {
		onWait()
		_, err = lock.TryLockContext(ctx, lockRetryDelay)
	}
	if err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("cannot tell whether %s is in use: %w; delete it when no command is running", home, err)
	}
	return lock, nil
}

// applyPolicy removes what a policy selects. Unless it is a dry run, no other command may be using the directory.
// If an item cannot be removed, it goes on with the rest and returns the first error with the outcome.
func applyPolicy(ctx context.Context, home statedir.Dir, node string, policy Policy) (Outcome, error) {
	engineDir, err := engine.StateDir(home.String())
	if err != nil {
		return Outcome{}, err
	}
	if !policy.DryRun {
		// The engine of a command that was killed takes a moment to exit.
		unlockEngine, err := engine.AwaitExit(ctx, engineDir)
		if err != nil {
			return Outcome{}, err
		}
		defer unlockEngine()
		// The lock file's time records the last prune, for hasGrown.
		defer statedir.Touch(home.LockFile())
		untrackDeletedLocks(home)
	}

	items := scan(home, node, engineDir)
	selected := policy.selectForRemoval(items)
	var firstErr error
	for _, item := range items {
		if selected[item] && !policy.DryRun {
			firstErr = cmp.Or(firstErr, item.remove(ctx))
		}
	}

	outcome := sumSizes(items, selected)
	outcome.Path = home.String()
	outcome.DryRun = policy.DryRun
	outcome.Pinned = policy.protectedSize(items, selected)
	if !policy.DryRun && !policy.All {
		recordSize(home, outcome.Kept, policy.MaxSize)
	}
	return outcome, firstErr
}

func (i *item) remove(ctx context.Context) error {
	for _, path := range i.paths {
		if err := removePath(ctx, i.part, path); err != nil {
			return fmt.Errorf("prune %s: %w", path, err)
		}
	}
	return nil
}

func removePath(ctx context.Context, part, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if part == partEngine {
		return engine.RemoveCache(ctx, path)
	}
	return atomicfile.Remove(path)
}
