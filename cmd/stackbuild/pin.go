package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"stackbuild/internal/base/errkind"
	"stackbuild/internal/pipeline/publish"
	"stackbuild/internal/report"
	"stackbuild/internal/report/schema"
	"stackbuild/internal/site/pinning"
)

const pinHelp = `Record checked images by digest in a pins file, and install them as modules for a cluster's users.

The command checks each IMAGE against its sites, as "stackbuild check" does, and records its digest under a name.
If any image is refused, no pin moves. The pin also records the site files, so later commands need no --site.

With no IMAGE, the command works on the existing pins: it rolls back, revokes, retires, expires, installs, verifies
or searches them. With no such flag either, it lists them. A revocation is written first, and stands even if the rest
of the command fails. A DIGEST may be shortened to its first 6 or more digits.

The exit status is 1 if an image is refused, if a current image fails --verify, or if --contains finds nothing.`

const pinExamples = `  stackbuild pin oci:images:mxnet2-cu102 --site topaz.hcl --install /sw/stacks
  stackbuild pin --contains 'openssl<3.0.7'
  stackbuild pin --revoke mxnet2-cu102 --reason CVE-2022-3602 --rollback mxnet2-cu102 --install /sw/stacks`

// pinCommand defines `stackbuild pin`.
func (a *app) pinCommand() *cobra.Command {
	var request pinning.Request
	var keep int
	command := &cobra.Command{
		Use:     "pin [IMAGE... --site FILE]",
		Short:   "Record checked images by digest for a cluster, and install them as modules",
		Long:    pinHelp,
		Example: pinExamples,
		Args: func(command *cobra.Command, images []string) error {
			err := refuseEmptyFlags(command, "pins", "name", "install", "rollback", "revoke", "retire")
			if err != nil {
				return err
			}
			request.Images = images
			if command.Flags().Changed("keep") {
				request.Keep = &keep
			}
			return request.Validate()
		},
		RunE: func(command *cobra.Command, _ []string) error {
			return a.pin(command.Context(), request)
		},
	}

	flags := command.Flags()
	flags.StringVar(&request.Path, "pins", pinning.DefaultPath, "use this pins `file`")
	flags.StringArrayVar(&request.SiteFiles, "site", nil,
		"check against every site in this `file`, or against one with FILE#NAME (required with an image, repeatable)")
	flags.StringVar(&request.Name, "name", "", "pin the image under this `name` (default: the name of its cell)")
	flags.BoolVar(&request.AllowABIChange, "allow-abi-change", false,
		"move a pin even if the new image may break what users have compiled on the old one")
	flags.StringArrayVar(&request.ResultFiles, "require-result", nil,
		"require a passed self-test on each site, as shown by the job output in this `file` (repeatable)")
	flags.StringArrayVar(&request.RequiredKeys, "require-signature", nil,
		"require a signature by the public cosign `key` in this file, or in env://VARIABLE (repeatable)")
	flags.StringArrayVar(&request.Commands, "command", nil,
		"give the module this `command` of the image too (repeatable; default: those that the pin has)")
	flags.StringVar(&request.InstallDir, "install", "",
		"write the image files and Lmod and Tcl modules of all the pins to this `directory`")
	flags.StringVar(&request.Rollback, "rollback", "",
		"move a pin back to its previous image, or to the one with that digest, given as `NAME[@DIGEST]`")
	flags.StringVar(&request.Revoke, "revoke", "",
		"ban a pin's current image, or the one with that digest, and all that is built on it, given as `NAME[@DIGEST]`")
	flags.StringVar(&request.Reason, "reason", "", "show this `text` to the users of the image that --revoke bans")
	flags.StringVar(&request.Retire, "retire", "", "remove the pin with this `name` and its modules, and ban nothing")
	flags.IntVar(&keep, "keep", 0,
		"keep only `N` earlier images of each pin that the command names, or else of every pin (default: keep all)")
	flags.BoolVar(&request.Verify, "verify", false,
		"report the pinned images that are missing, are revoked or no longer fit their sites")
	flags.StringArrayVar(&request.Contains, "contains", nil,
		"list the pinned images that hold a package or library, given as `NAME[RANGE]` (repeatable)")
	flags.BoolVar(&request.Strict, "strict", false, "fail on warnings")
	// Scripts for release 0.1.0 may give this flag, which kept it from downloading mksquashfs.
	flags.Bool("offline", false, "")
	_ = flags.MarkHidden("offline")
	addAcceptWaiverFlag(command, &request.AcceptWaivers)
	return command
}

// refuseEmptyFlags catches a flag whose value came from a shell variable that a script did not set.
func refuseEmptyFlags(command *cobra.Command, names ...string) error {
	for _, name := range names {
		flag := command.Flags().Lookup(name)
		if flag.Changed && flag.Value.String() == "" {
			return errors.New("--" + name + " is empty")
		}
	}
	return nil
}

// pin runs the request and prints its outcome.
func (a *app) pin(ctx context.Context, request pinning.Request) error {
	request.Access = a.access
	request.Scratch = a.home.scratchDir()
	request.OnAudit = a.showAuditProgress
	if request.MakesChanges() {
		date, err := publish.Date()
		if err != nil {
			return err
		}
		request.Date = date
	}

	outcome, runErr := pinning.Run(ctx, request)
	if runErr != nil && len(outcome.Pins) == 0 {
		return runErr
	}

	// Some pins may have been dealt with before another went wrong, so they are shown in spite of an error.
	showErr := show(a, schema.Pins{Schema: schema.Version, Outcome: outcome}, report.PrintPins)
	if err := errors.Join(runErr, showErr); err != nil {
		return err
	}
	if outcome.Failed {
		return commandExit{status: errkind.ExitRejected}
	}
	return nil
}
