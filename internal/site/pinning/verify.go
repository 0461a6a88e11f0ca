package pinning

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/site/modulefiles"
	"stackbuild/internal/site/pins"
)

// verify finds the entries that have vanished, are revoked or no longer fit their sites. Only a pin's current entry
// fails the request. After an error it skips the rest of that pin, and goes on to the next.
func (r Request) verify(ctx context.Context) (Outcome, error) {
	outcome := newOutcome(r.Path)
	sites, err := r.readSites()
	if err != nil {
		return outcome, err
	}
	file, err := pins.Read(r.Path)
	if err != nil {
		return outcome, err
	}
	// The images that this cannot read are reported below.
	file.CompleteLineage(ctx, r.Access, r.Scratch)

	var errs []error
	for _, name := range file.Names() {
		for _, entry := range file.Pins[name].Entries() {
			line, notes, err := r.verifyEntry(ctx, file, sites, name, entry)
			if err != nil {
				errs = append(errs, fmt.Errorf("verify %s: %w", name, err))
				break
			}
			outcome.Pins = append(outcome.Pins, line)
			outcome.Notes = append(outcome.Notes, notes...)
			if line.Current && line.Status != OK {
				outcome.Failed = true
			}
		}
	}
	return outcome, errors.Join(errs...)
}

// verifyEntry checks one entry's image and its installed files. It also returns notes for the user.
func (r Request) verifyEntry(
	ctx context.Context, file *pins.File, source siteSource, name string, entry pins.Entry,
) (Line, []string, error) {
	sites, err := source.ofPin(file, name)
	if err != nil {
		return Line{}, nil, err
	}

	line := newLine(file, name, entry, OK)
	findings, imageErr := r.recheck(ctx, file, entry, sites, line.Current)
	if imageErr != nil && !isGone(imageErr) {
		return Line{}, nil, imageErr
	}

	// Each of these statuses overrides the one before it.
	line.applyFindings(findings, r.Strict)
	if line.Revoked != nil {
		line.Status = Revoked
	}
	if imageErr != nil {
		line.markVanished(imageErr.Error())
	}

	var notes []string
	for _, dir := range installDirs(file) {
		switch {
		case dir.HasModule(name, entry) && len(dir.InstalledForms(entry.Digest)) == 0:
			line.markVanished(fmt.Sprintf("its file is gone from %s; install it again", dir))
		case line.Current && hasCorruptImage(ctx, dir, entry):
			line.markVanished(fmt.Sprintf("its file in %s is corrupt; install it again", dir))
		case line.Current && !dir.IsDefault(name, entry):
			notes = append(notes, fmt.Sprintf("the modules in %s do not load the current image of %s; "+
				"install them again", dir, name))
		}
	}
	return line, notes, nil
}

// recheck checks an entry against its sites. It audits the whole of a current image, and only opens an earlier one.
// Where there is no audit, even because of an error, it returns the findings from the recorded manifest.
func (r Request) recheck(
	ctx context.Context, file *pins.File, entry pins.Entry, sites []abi.Site, isCurrent bool,
) ([]abi.Finding, error) {
	recorded := r.checkRecordedManifest(entry, sites)
	opened, err := file.Open(ctx, r.Access, entry, r.Scratch)
	if err != nil {
		return recorded, err
	}
	defer opened.Close()
	if !isCurrent {
		return r.checkOpenedImage(opened, entry, sites), nil
	}

	audited, err := r.audit(ctx, opened.ExactReference(), sites, r.acceptedWaivers(entry))
	if err != nil {
		return recorded, err
	}
	return audited.Findings, nil
}

func hasCorruptImage(ctx context.Context, dir modulefiles.Dir, entry pins.Entry) bool {
	return slices.ContainsFunc(dir.InstalledForms(entry.Digest), func(form oci.Form) bool {
		return dir.IsCorrupt(ctx, entry.Digest, form)
	})
}
