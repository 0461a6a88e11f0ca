// Package pinning implements `stackbuild pin`. It decides what may be pinned,
// and keeps a pins file and its installations in step.
//
// [Run] is the entry point. A request that changes something goes through these stages, which update.go orders:
//
//  1. revoke.go records a revocation. This comes first, so that no later failure can lose it.
//  2. evaluate.go reads and audits the images, with no lock held. results.go reads their test results,
//     signature.go checks their signatures, and commands.go finds the commands for their modules.
//  3. change.go and retire.go apply the changes to the pins file in memory.
//  4. keep.go protects the pinned images from deletion, and the file is written. If another node has
//     written it meanwhile, the update starts again from stage 3.
//  5. install.go brings a directory of modules in line with the file.
//
// The requests that only read are in list.go and verify.go. Every stage returns its part of the [Outcome].
package pinning

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"stackbuild/internal/image"
	"stackbuild/internal/site/pins"
)

// DefaultPath is the pins file that commands use unless they are given another.
const DefaultPath = pins.DefaultPath

// A Request is one use of `stackbuild pin`. A request that asks for nothing lists the pins.
type Request struct {
	// Path is the pins file.
	Path string

	// Images are to be pinned, each under the name of its cell.
	Images []string
	// Name replaces the cell's name, if there is one image.
	Name string
	// SiteFiles are each FILE or FILE#NAME. They take the place of those that a pin records.
	SiteFiles []string
	// ResultFiles hold the output of self-tests. If there are any, an image must have passed on each site.
	ResultFiles []string
	// RequiredKeys name the public keys that must all have signed each image.
	RequiredKeys []string
	// Commands are for the modules of the images, besides the usual ones.
	Commands []string
	// AllowABIChange lets a pin move to an image that may break what users have compiled.
	AllowABIChange bool
	// Strict refuses an image that has warnings.
	Strict bool
	// AcceptWaivers are the rules whose waivers in an image's manifest are to count.
	AcceptWaivers []string

	// Rollback is the NAME[@DIGEST] of an earlier image to move a pin back to.
	Rollback string
	// Revoke is the NAME[@DIGEST] of an image to ban, and Reason is what its users are told.
	Revoke string
	Reason string
	// Retire is the name of a pin to remove.
	Retire string
	// Keep is the number of earlier images that a pin keeps. If it is nil, a pin keeps all.
	Keep *int
	// InstallDir is where to install the pins as modules, or "".
	InstallDir string

	// Verify asks whether each pinned image still exists and fits its sites.
	Verify bool
	// Contains asks for the images that hold a package or library, each given as NAME[RANGE].
	Contains []string

	// Date is recorded in new entries and revocations.
	Date time.Time
	// Access says how to reach a registry or containerd.
	Access image.Access
	// Scratch is the directory for temporary files.
	Scratch string
	// OnAudit, if it is set, is called as each audit starts, so that the caller can show progress.
	// The function that it returns is called when the audit ends.
	OnAudit func() (done func())
}

// Run carries out a valid request. Some pins may have been dealt with before an error occurred,
// so the outcome is meaningful even if there is one.
func Run(ctx context.Context, request Request) (Outcome, error) {
	switch {
	case request.Contains != nil:
		return request.search()
	case request.Verify:
		return request.verify(ctx)
	case request.MakesChanges():
		return request.update(ctx)
	default:
		return request.list()
	}
}

// MakesChanges reports whether the request may write the pins file or an installation.
func (r Request) MakesChanges() bool {
	return r.changesPins() || r.Revoke != "" || r.InstallDir != ""
}

// changesPins reports whether the request may change which images a pin lists.
func (r Request) changesPins() bool {
	return len(r.Images) > 0 || r.Rollback != "" || r.Retire != "" || r.Keep != nil
}

// Validate returns an error, in terms of the command's flags, if the parts of a request do not go together.
func (r Request) Validate() error {
	hasImages := len(r.Images) > 0
	searches := r.Contains != nil
	usesSites := hasImages || r.Verify || r.InstallDir != "" || r.Rollback != ""
	hasReason := strings.TrimSpace(r.Reason) != ""

	switch {
	case r.Verify && searches, (r.Verify || searches) && r.MakesChanges():
		return errors.New("--verify and --contains only read the pins, and each goes by itself, with no image")
	case hasImages && len(r.SiteFiles) == 0:
		return errors.New("name a site file with --site; `stackbuild probe` writes one")
	case len(r.SiteFiles) > 0 && !usesSites:
		return errors.New("name an image to pin, or give --verify")
	case r.Name != "" && len(r.Images) != 1:
		return errors.New("--name is for one image")
	case r.ResultFiles != nil && !hasImages:
		return errors.New("--require-result is for an image that is being pinned")
	case (r.RequiredKeys != nil || r.Commands != nil) && !hasImages:
		return errors.New("--require-signature and --command are for an image that is being pinned; name it again")
	case slices.Contains(r.RequiredKeys, ""):
		return errors.New("--require-signature is empty")
	case slices.ContainsFunc(r.Commands, pins.IsHostCommand):
		return errors.New("--command cannot be sh or a container runtime, which the module's commands run on the host; " +
			"use the module's stackbuild-shell or stackbuild-exec")
	case slices.ContainsFunc(r.Commands, func(name string) bool { return !pins.IsCommandName(name) }):
		return errors.New("--command takes the name of one program in the image's PATH, such as jupyter")
	case r.Retire != "" && (hasImages || r.Rollback != "" || r.Keep != nil):
		return errors.New("--retire goes with no image, --rollback or --keep")
	case hasImages && r.Rollback != "":
		return errors.New("give an image or --rollback, not both")
	case hasImages && r.Revoke != "" && !strings.Contains(r.Revoke, "@"):
		return errors.New("with an image, say which one to revoke, as NAME@DIGEST")
	case (r.Revoke != "") != hasReason:
		return errors.New("--revoke and --reason go together")
	case r.Keep != nil && *r.Keep < 0:
		return errors.New("--keep takes a number from 0")
	case r.Name != "":
		return pins.CheckName(r.Name)
	default:
		return nil
	}
}

func (r Request) today() string {
	return r.Date.UTC().Format(time.DateOnly)
}
