// Package publish copies finished images to the targets that --to names, and tags them.
//
// Publishing has two steps. An image is first staged: copied to every target, where it has only its digest or a hidden
// file name. Then its tags are moved. By default that happens as each cell finishes. Under all-or-none the tags are
// held back, and later moved together in a transaction that is rolled back if one fails (allornone.go, transaction.go).
//
// Flat targets, which are SIF files, squashfs files and directories of wheels, have no tags. Giving such a file its
// final name takes the place of moving a tag (flatfiles.go, wheels.go). tags.go and template.go work out the names.
// Signing is part of staging (sign.go). Cells that differ only in their platform also share an index
// (multiplatform.go).
package publish

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image"
	"stackbuild/internal/image/archive"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/image/registry"
	"stackbuild/internal/image/signature"
	"stackbuild/internal/lock"
	"stackbuild/internal/pipeline/locking"
)

// An AttestMode says which targets get an image's SBOM and provenance.
type AttestMode string

// The values of --attest. Registries are the default, because other programs need a tag
// to pick the image out of a directory or an archive that also lists these documents.
const (
	AttestRegistries AttestMode = "registries"
	AttestAll        AttestMode = "all"
	AttestNone       AttestMode = "none"
)

// includes reports whether a target gets the documents.
func (m AttestMode) includes(target oci.Reference) bool {
	return m == AttestAll || m != AttestNone && target.Form == oci.Registry
}

// Options say where images go, and under which tags.
type Options struct {
	Targets   []oci.Reference
	Templates []Template
	// Date is the value of {date} in tags and file names.
	Date   time.Time
	Attest AttestMode
	// SigningKey, if it is set, signs each image and its documents in every registry, before any tag moves.
	SigningKey *signature.PrivateKey
	// AllOrNone holds every tag back until ReleaseHeld is called.
	AllOrNone bool
}

// A Transport is the means of writing to the targets.
type Transport struct {
	// Access says how to reach registries and containerd.
	Access image.Access
	// Verification says how to check the blobs that a target already has.
	Verification oci.Verification
	// Scratch is the directory for temporary files.
	Scratch string
	// Download returns the path of a locked file, such as a prebuilt wheel that is exported with the compiled ones.
	Download func(context.Context, lock.File) (string, error)
}

// A Publisher publishes the images of one command. Publish and Find are safe for concurrent use. Close it.
type Publisher struct {
	options Options
	// destinations has an entry for each place that is not flat, so that two tags in one archive share one file.
	destinations map[oci.Reference]oci.Destination
	files        *flatFiles
	// indexTags holds the tags of each multi-platform index by its name, once PlanIndexes has been called.
	indexTags map[string][]oci.Reference
	// stagedEntries holds, by the cell's name, the descriptor with which an index lists each staged image.
	stagedEntries sync.Map
}

// A Publication says how far the publishing of one image has got. It is zero until the image is at every target.
type Publication struct {
	Digest digest.Digest
	Size   int64
	// Published are the tags that name the image.
	Published []oci.Reference
	// Pending are the tags that have not moved. The image is at their targets, under its digest.
	Pending []oci.Reference
}

// An Outcome is a Publication after a step that was taken for all images together.
type Outcome struct {
	Publication
	// Err is set if the step failed for this image.
	Err error
}

// placeOf returns a reference without its tag, in a form that is equal for all spellings of one local path.
func placeOf(reference oci.Reference) oci.Reference {
	place := oci.Reference{Form: reference.Form, Location: reference.Location}
	if !reference.IsLocal() {
		return place
	}
	if absolute, err := filepath.Abs(reference.Location); err == nil {
		place.Location = absolute
	}
	return place
}

// errorAt says which target an error is about.
func errorAt(target any, err error) error {
	return fmt.Errorf("publish to %s: %w", target, err)
}

// Open opens every target, so that one that cannot be written is found before anything is built.
func Open(ctx context.Context, options Options, transport Transport) (*Publisher, error) {
	p := &Publisher{
		options:      options,
		destinations: map[oci.Reference]oci.Destination{},
		indexTags:    map[string][]oci.Reference{},
		files:        newFlatFiles(transport),
	}
	for _, target := range options.Targets {
		if err := p.openTarget(ctx, target, transport); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

// openTarget adds a destination for a target, unless it has one already or is flat and so needs none.
func (p *Publisher) openTarget(ctx context.Context, target oci.Reference, transport Transport) error {
	place := placeOf(target)
	if p.destinations[place] != nil {
		return nil
	}
	if target.IsFlat() {
		// The names of the files depend on the cells, so CheckTags tests whether they can be written.
		_, err := flatTemplate(target)
		return err
	}

	conflicts := func(other oci.Reference) bool {
		return other.Form != target.Form && placeOf(other).Location == place.Location
	}
	if target.IsArchive() && slices.ContainsFunc(p.options.Targets, conflicts) {
		return sharedFileError(target.Location)
	}

	destination, err := transport.Access.OpenDestination(ctx, target, transport.Verification)
	if err != nil {
		return err
	}
	p.destinations[place] = destination
	return nil
}

func sharedFileError(path string) error {
	return errkind.Usage("two targets of different forms are both %s; give each its own file", path)
}

// Close closes the targets, and removes the flat files that were staged and never named.
func (p *Publisher) Close() {
	p.files.close()
	for _, destination := range p.destinations {
		destination.Close()
	}
}

// Find looks in the target registries for an image that has an input hash and that passes the test matches.
// It returns nil if there is none.
func (p *Publisher) Find(
	ctx context.Context, inputHash digest.Digest, matches func(context.Context, *oci.Image) (bool, error),
) (*oci.Image, error) {
	for _, target := range p.options.Targets {
		place := placeOf(target)
		repository, isRegistry := p.destinations[place].(*registry.Repository)
		if !isRegistry {
			continue
		}

		found, err := repository.Find(ctx, inputHash)
		if err != nil {
			return nil, fmt.Errorf("look for the image in %s: %w", place, err)
		}
		if found == nil {
			continue
		}

		ok, err := p.mayReuse(ctx, found)
		if ok {
			ok, err = matches(ctx, found)
		}
		if err != nil {
			return nil, fmt.Errorf("check the image in %s: %w", place, err)
		}
		if ok {
			return found, nil
		}
	}
	return nil, nil
}

// Publish stages a cell's image at every target and then, unless AllOrNone is set, moves its tags.
// If a tag cannot be moved, the Publication that comes with the error says which ones did move.
func (p *Publisher) Publish(ctx context.Context, cell locking.Cell, built *oci.Image) (Publication, error) {
	tags, err := p.stage(ctx, cell, built)
	if err != nil {
		return Publication{}, err
	}
	p.stagedEntries.Store(cell.Declared.Name, built.IndexEntry())
	return p.moveTags(ctx, Publication{Digest: built.Descriptor.Digest, Size: built.Size(), Pending: tags})
}

// moveTags moves the pending tags of a publication, unless AllOrNone is set.
func (p *Publisher) moveTags(ctx context.Context, publication Publication) (Publication, error) {
	if p.options.AllOrNone {
		return publication, nil
	}

	for _, tag := range publication.Pending {
		if err := p.moveTag(ctx, tag, publication.Digest); err != nil {
			return publication, errorAt(tag, err)
		}
		publication.Published = append(publication.Published, tag)
		publication.Pending = publication.Pending[1:]
	}
	return publication, nil
}

// stage copies an image to every target, and returns the tags that are to name it.
func (p *Publisher) stage(ctx context.Context, cell locking.Cell, built *oci.Image) ([]oci.Reference, error) {
	staged := map[oci.Reference]bool{}
	for _, target := range p.options.Targets {
		place := placeOf(target)
		if target.IsFlat() || staged[place] {
			continue
		}
		staged[place] = true

		toStage := *built
		if !p.options.Attest.includes(target) {
			toStage.Referrers = nil
		}
		if err := p.destinations[place].Stage(ctx, &toStage); err != nil {
			return nil, errorAt(place, err)
		}
		repository, isRegistry := p.destinations[place].(*registry.Repository)
		if isRegistry && p.options.SigningKey != nil {
			if err := p.sign(ctx, repository, &toStage); err != nil {
				return nil, fmt.Errorf("sign the image in %s: %w", place, err)
			}
		}
	}

	tags, err := p.ownTagsOf(cell.Cell)
	if err != nil {
		return nil, err
	}
	for _, tag := range tags {
		if !tag.IsFlat() {
			continue
		}
		if err := p.files.stage(ctx, cell, built, tag); err != nil {
			return nil, errorAt(tag, err)
		}
	}
	return tags, nil
}

// moveTag makes a tag name an image that is staged at the tag's target.
func (p *Publisher) moveTag(ctx context.Context, tag oci.Reference, staged digest.Digest) error {
	if tag.IsFlat() {
		return p.files.commit(tag)
	}
	return p.destinations[placeOf(tag)].Tag(ctx, staged, tag.Tag)
}

// WriteArchives writes the archive targets, each of which takes all its images at once. Call it after the last Publish,
// unless AllOrNone is set. It returns an outcome for each publication, in the same order.
func (p *Publisher) WriteArchives(ctx context.Context, publications []Publication) []Outcome {
	outcomes := make([]Outcome, len(publications))
	for i, publication := range publications {
		outcomes[i].Publication = publication
	}

	for place, destination := range p.destinations {
		archive, isArchive := destination.(*archive.Destination)
		if !isArchive {
			continue
		}
		if err := archive.Commit(ctx); err != nil {
			for i, outcome := range outcomes {
				outcomes[i] = outcome.afterFailureAt(place, err)
			}
		}
	}
	return outcomes
}

// afterFailureAt returns the outcome given that an archive could not be written, which loses the tags in it.
func (o Outcome) afterFailureAt(archive oci.Reference, err error) Outcome {
	isLost := func(tag oci.Reference) bool { return placeOf(tag) == archive }
	if slices.ContainsFunc(o.Published, isLost) {
		o.Published = slices.DeleteFunc(slices.Clone(o.Published), isLost)
		o.Err = errorAt(archive, err)
	}
	return o
}
