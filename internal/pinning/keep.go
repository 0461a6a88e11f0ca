package pinning

import (
	"context"
	"fmt"

	"stackbuild/internal/image"
	"stackbuild/internal/pins"
)

// keepImages tags each image that has become a pin's current one, so that it survives when its own tag moves on.
// Pinning from a store that the user can only read is allowed, but not under --strict.
func (r *run) keepImages(ctx context.Context) error {
	for i := range r.Pins {
		line := &r.Pins[i]
		if line.Status != Pinned && line.Status != Unchanged && line.Status != RolledBack {
			continue
		}
		entry := r.file.Pins[line.Name].Current
		reference, err := r.file.Locate(entry)
		if err != nil {
			return err
		}
		if !reference.Form.IsCollected() {
			continue
		}
		err = image.Keep(ctx, reference, entry.Digest)
		if err == nil {
			line.Tag = image.KeepTag(entry.Digest)
			continue
		}
		problem := fmt.Errorf("%s cannot be tagged, so it may be deleted once its own tag moves; "+
			"pin it with the right to write there, or pin a copy in a place of your own: %w", entry.Image, err)
		if r.Strict || ctx.Err() != nil {
			return problem
		}
		r.Notes = append(r.Notes, problem.Error())
	}
	return nil
}

// noteUnusedTag leaves the tag of an expired image in place, since locks and other pins files may still need the image.
func (r *run) noteUnusedTag(expired pins.Entry) {
	reference, err := r.file.Locate(expired)
	if err != nil || !reference.Form.IsCollected() || r.file.Lists(expired.Digest) {
		return
	}
	r.Notes = append(r.Notes, fmt.Sprintf("no pin needs the tag %s beside %s any more; delete it to let the image be collected",
		image.KeepTag(expired.Digest), expired.Image))
}
