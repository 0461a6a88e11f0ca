package rules

import (
	"cmp"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// SiteGLIBC checks the places where a site's own libraries meet those of an image or an environment.
var SiteGLIBC = &Rule{
	ID:    "site-glibc",
	Title: "The site's glibc does not match",
	Explanation: "A library that is bound into an image runs on the image's glibc. If `check` can read the host's " +
		"MPI, libfabric or plugin for NCCL, it is an error if that needs a symbol version that the image lacks. " +
		"Otherwise a host that binds its MPI gets a warning if its glibc is newer than the image's. An environment " +
		"or a wheel runs on the site's glibc, and it is an error if that is older than its files need.",
	Fix: "Leave base out or choose a newer one, or run the image's own MPI. " +
		"Install an environment on the site itself, or make an image of it.",
	Source:           "https://sourceware.org/glibc/wiki/FAQ",
	Waivable:         true,
	topic:            OnCompilers,
	appliesToForeign: true,
	check:            checkSiteGLIBC,
}

func checkSiteGLIBC(f *Facts, r *report) {
	checkPluginGLIBC(f, r)
	for _, site := range f.Sites {
		switch {
		case f.OnHost:
			if f.Requires.GLIBC != "" && before(site.GLIBC, f.Requires.GLIBC) {
				r.add(abi.Error,
					"install the packages on "+site.Name+" itself, where the installer chooses builds for its glibc; "+
						"or use an image, which brings its own: `stackbuild init` writes the stack",
					"%s has glibc %s, and %s needs %s",
					site.Name, site.GLIBC, cmp.Or(f.GLIBCNeededBy, "what is installed"), f.Requires.GLIBC)
			}
		case site.RunsOwnMPI() && site.GLIBC != "" && before(f.Provides.GLIBC, site.GLIBC):
			r.add(abi.Warning,
				"use a newer base, or run `stackbuild check` on the site, where its libraries can be read",
				"%s has glibc %s and binds its own MPI, which may not load under the image's glibc %s",
				site.Name, site.GLIBC, f.Provides.GLIBC)
		}
	}
}

// checkPluginGLIBC is the part of [SiteGLIBC] that is about the host's plugin and libfabric.
func checkPluginGLIBC(f *Facts, r *report) {
	if f.SitePlugin == nil || f.OnHost {
		return
	}
	var newest abi.Lack
	for _, lack := range f.SitePlugin.Lacks {
		if version.Compare(neededGLIBC(lack), neededGLIBC(newest)) > 0 {
			newest = lack
		}
	}
	needed := neededGLIBC(newest)
	if needed == "" {
		return
	}
	for _, site := range f.Sites {
		r.add(abi.Error, "build on a base that has glibc "+needed+" or later; or "+f.OwnPluginFix(),
			"%s on %s needs %s, and the image has glibc %s, so NCCL's plugin would not load",
			newest.By, site.Name, newest.Symbol, f.Provides.GLIBC)
	}
}
