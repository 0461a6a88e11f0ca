package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"stackbuild/internal/image"
)

// rollbackTimeout bounds the undoing of one change, which goes on after an interrupt.
const rollbackTimeout = time.Minute

// A PublishError says why tags that were to move together did not, and which could not be moved back.
type PublishError struct {
	Cause error
	// Failed are the tags of the step that failed.
	Failed []HeldTag
	// Moved are the tags that are left naming their new images.
	Moved []HeldTag
	// Leftovers describe each tag or file that is not, or may not be, as it was before.
	Leftovers []string

	movedBack int
}

func (e *PublishError) Error() string {
	switch {
	case len(e.Leftovers) > 0:
		return fmt.Sprintf("%v; run the command again to finish. Every tag is as it was before, except these:\n  %s",
			e.Cause, strings.Join(e.Leftovers, "\n  "))
	case e.movedBack > 0:
		return fmt.Sprintf("%v; the tags that had moved were moved back, so all are as they were before", e.Cause)
	}
	return fmt.Sprintf("%v; no tag was moved", e.Cause)
}

func (e *PublishError) Unwrap() error { return e.Cause }

// A change is one step of publishing: it moves a tag, or gives a file its name.
type change struct {
	name string
	tags []HeldTag
	// mayBePermanent is set for a new tag in a registry, since many registries cannot delete one.
	mayBePermanent bool
	apply          func(context.Context) error
	// revert is also called if apply failed, which does not prove that it had no effect. It returns nil if all is as before.
	revert func(ctx context.Context, applied bool) *leftover
}

// A leftover is a change that could not be undone.
type leftover struct {
	description string
	// isApplied is set if the change is known to be in effect.
	isApplied bool
}

// A transaction is the changes that publish a set of tags.
type transaction struct {
	changes  []change
	cleanups []func()
	// unreachable holds why a target did not answer during the rollback, so that its other tags do not wait for it in turn.
	unreachable map[image.Reference]error
}

// publishAll moves all the tags, or as far as their targets allow, none.
func (p *Publisher) publishAll(ctx context.Context, held []HeldTag) *PublishError {
	t := &transaction{unreachable: map[image.Reference]error{}}
	defer t.close()
	if failure := p.prepare(ctx, t, held); failure != nil {
		return failure
	}
	return t.run(ctx)
}

// prepare does all the copying, and records what each tag names, before anything changes.
func (p *Publisher) prepare(ctx context.Context, t *transaction, held []HeldTag) *PublishError {
	byArchive := map[image.Reference][]HeldTag{}
	var others []HeldTag
	for _, tag := range held {
		if tag.To.IsArchive() {
			byArchive[placeOf(tag.To)] = append(byArchive[placeOf(tag.To)], tag)
		} else {
			others = append(others, tag)
		}
	}
	// Every build locks archives in the same order, so that no two wait for each other.
	byLocation := func(a, b image.Reference) int { return cmp.Compare(a.Location, b.Location) }
	for _, place := range slices.SortedFunc(maps.Keys(byArchive), byLocation) {
		if err := t.addArchive(ctx, p.destinations[place].(*image.Archive), place, byArchive[place]); err != nil {
			return &PublishError{Cause: fmt.Errorf("publish to %s: %w", place, err), Failed: byArchive[place]}
		}
	}
	for _, tag := range others {
		var err error
		if tag.To.IsFlat() {
			err = t.addFiles(&p.files, tag)
		} else {
			err = t.addTag(ctx, p.destinations[placeOf(tag.To)].(image.TagStore), tag)
		}
		if err != nil {
			return &PublishError{Cause: fmt.Errorf("publish to %s: %w", tag.To, err), Failed: []HeldTag{tag}}
		}
	}
	return nil
}

func (t *transaction) addArchive(ctx context.Context, archive *image.Archive, place image.Reference, tags []HeldTag) error {
	for _, tag := range tags {
		if err := archive.Tag(ctx, tag.Digest, tag.To.Tag); err != nil {
			return err
		}
	}
	update, err := archive.Prepare(ctx)
	if err != nil {
		return err
	}
	t.cleanups = append(t.cleanups, update.Close)
	t.changes = append(t.changes, fileChange(place.String(), tags, update.Commit, update.Revert))
	return nil
}

func (t *transaction) addFiles(files *flatFiles, tag HeldTag) error {
	staged, err := files.find(tag.To)
	if err != nil {
		return err
	}
	for _, file := range staged {
		backup, err := image.BackUpFile(file.target)
		if err != nil {
			return err
		}
		t.cleanups = append(t.cleanups, backup.Close)
		t.changes = append(t.changes, fileChange(file.target, []HeldTag{tag}, file.Commit, backup.Restore))
	}
	return nil
}

func fileChange(name string, tags []HeldTag, commit, restore func() error) change {
	return change{
		name:  name,
		tags:  tags,
		apply: func(context.Context) error { return commit() },
		revert: func(_ context.Context, applied bool) *leftover {
			if !applied {
				return nil
			}
			if err := restore(); err != nil {
				return &leftover{description: fmt.Sprintf("%s is the new file: %v", name, err), isApplied: true}
			}
			return nil
		},
	}
}

func (t *transaction) addTag(ctx context.Context, store image.TagStore, tag HeldTag) error {
	before, err := store.Snapshot(ctx, tag.To.Tag)
	if err != nil {
		return err
	}
	t.changes = append(t.changes, change{
		name:           tag.To.String(),
		tags:           []HeldTag{tag},
		mayBePermanent: tag.To.Form == image.Registry && before.Digest == "",
		apply:          func(ctx context.Context) error { return store.Tag(ctx, tag.Digest, tag.To.Tag) },
		revert: func(ctx context.Context, applied bool) *leftover {
			return t.revertTag(ctx, store, tag, before, applied)
		},
	})
	return nil
}

func (t *transaction) revertTag(ctx context.Context, store image.TagStore, tag HeldTag, before image.TagSnapshot, applied bool) *leftover {
	if before.Digest == tag.Digest {
		return nil
	}
	history := "did not exist before"
	if before.Digest != "" {
		history = fmt.Sprintf("named %s before", before.Digest)
	}
	stuck := func(cause error) *leftover {
		return &leftover{description: fmt.Sprintf("%s names %s, and %s: %v", tag.To, tag.Digest, history, cause), isApplied: true}
	}

	now, err := t.lookUp(ctx, store, tag.To)
	switch {
	case err != nil && applied:
		return stuck(err)
	case err != nil:
		return &leftover{description: fmt.Sprintf("%s may name %s, and %s: %v", tag.To, tag.Digest, history, err)}
	case now.Digest == before.Digest:
		return nil
	case now.Digest != tag.Digest:
		return &leftover{description: fmt.Sprintf("%s %s, and another program has changed it since", tag.To, history)}
	}
	if err := before.Restore(ctx); err != nil {
		return stuck(err)
	}
	return nil
}

func (t *transaction) lookUp(ctx context.Context, store image.TagStore, tag image.Reference) (image.TagSnapshot, error) {
	if err := t.unreachable[placeOf(tag)]; err != nil {
		return image.TagSnapshot{}, err
	}
	snapshot, err := store.Snapshot(ctx, tag.Tag)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the target did not answer within %s", rollbackTimeout)
	}
	t.unreachable[placeOf(tag)] = err
	return snapshot, err
}

// run applies the changes, with those last that may be impossible to undo.
func (t *transaction) run(ctx context.Context) *PublishError {
	var reversible, permanent []change
	for _, each := range t.changes {
		if each.mayBePermanent {
			permanent = append(permanent, each)
		} else {
			reversible = append(reversible, each)
		}
	}
	ordered := slices.Concat(reversible, permanent)
	for at, each := range ordered {
		err := ctx.Err()
		if err == nil {
			err = each.apply(ctx)
		}
		if err != nil {
			failure := &PublishError{Cause: fmt.Errorf("publish to %s: %w", each.name, err), Failed: each.tags}
			rollBack(ctx, ordered[:at+1], failure)
			return failure
		}
	}
	return nil
}

// rollBack undoes the changes, of which the last failed, and records the outcome in failure.
func rollBack(ctx context.Context, attempted []change, failure *PublishError) {
	for at, each := range slices.Backward(attempted) {
		applied := at < len(attempted)-1
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
		left := each.revert(limited, applied)
		cancel()
		if left == nil {
			if applied {
				failure.movedBack++
			}
			continue
		}
		failure.Leftovers = append(failure.Leftovers, left.description)
		if left.isApplied {
			failure.Moved = append(failure.Moved, each.tags...)
		}
	}
	slices.Sort(failure.Leftovers)
}

func (t *transaction) close() {
	for _, cleanup := range t.cleanups {
		cleanup()
	}
}
