package rules

import (
	"cmp"
	"fmt"
	"slices"

	"stackbuild/internal/abi"
)

// SiteArch checks that the image is for the kind of processor that each site has.
var SiteArch = &Rule{
	ID:    "site-arch",
	Title: "The image is for another kind of processor",
	Explanation: "An image for x86-64 does not start on ARM nodes, such as Grace Hopper's, and the reverse: it " +
		"fails with \"exec format error\". A site that has no arch counts as x86-64 if its cpu lists flags of x86.",
	Fix:              "Build the image with the site's platform, or use its maker's image for that platform.",
	Source:           "https://docs.docker.com/build/building/multi-platform/",
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkSiteArch,
}

func checkSiteArch(f *Facts, r *report) {
	for _, site := range f.Sites {
		if !f.isForOtherCPU(site) {
			continue
		}
		wanted, _ := site.Platform()
		subject := f.owner() + " code"
		fix := f.chooseFix(
			fmt.Sprintf("build the stack with platform = %q", wanted),
			fmt.Sprintf("use a build of the image for %s", wanted))
		switch {
		case f.isWheel():
			subject, fix = "the wheel", "use the package's wheel for "+wanted.Arch
		case !f.Foreign && !f.OnHost && slices.ContainsFunc(slices.Concat(f.Sites, f.AllSites), f.isForOwnCPU):
			fix = fmt.Sprintf("build the stack with platform = [%q, %q], for an image each", f.Platform.Get(), wanted)
		case f.OnHost:
			fix = "install the packages on a node of " + site.Name + " itself"
		}
		r.add(abi.Error, fix, "%s has %s processors, and %s is for %s",
			site.Name, wanted.Arch, subject, f.Platform.Get().Arch)
	}
}

// isForOtherCPU reports whether a site is known to have another kind of processor than the target needs.
func (f *Facts) isForOtherCPU(site abi.Site) bool {
	isPureWheel := f.isWheel() && !f.HasNativeCode
	wanted, isKnown := site.Platform()
	return isKnown && wanted != f.Platform.Get() && !isPureWheel
}

// isForOwnCPU reports whether a site is known to have the kind of processor that the target needs.
func (f *Facts) isForOwnCPU(site abi.Site) bool {
	has, isKnown := site.Platform()
	return isKnown && has == f.Platform.Get()
}

// isWheel reports whether the target is a wheel by itself.
func (f *Facts) isWheel() bool {
	return f.OnHost && f.Python.Version == ""
}

// lenientGLIBC is the first release that ignores a segment's declared alignment, if that is less than a page.
const lenientGLIBC = "2.35"

// SitePageSize checks that the libraries load under the size of each site's memory pages.
var SitePageSize = &Rule{
	ID:    "site-page-size",
	Title: "A library does not load under the site's page size",
	Explanation: "Many ARM clusters have pages of 64 KiB. A library that was linked for 4 KiB, or rewritten by an " +
		"old patchelf, fails there with \"ELF load command address/offset not page-aligned\", or crashes because " +
		"two of its segments share a page. glibc before 2.35 also refuses one that merely declares a smaller " +
		"alignment. It is an error if Python or a package's main module needs the library, and otherwise a warning. " +
		"An allocator such as jemalloc can also have a page size compiled in, which the audit does not see.",
	Fix:              "Use another release of the package, or compile it with LDFLAGS=-Wl,-z,max-page-size=65536.",
	Source:           "https://github.com/numpy/numpy/issues/16677",
	Waivable:         true,
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkSitePageSize,
}

func checkSitePageSize(f *Facts, r *report) {
	for _, site := range f.Sites {
		if f.isForOtherCPU(site) {
			continue
		}
		glibc := f.Provides.GLIBC
		if f.OnHost {
			glibc = site.GLIBC
		}
		for _, file := range f.filesThatFail(site.PageSize, glibc) {
			severity := abi.Warning
			if file.Essential && (file.Limits.Layout < site.PageSize || glibc != "") {
				severity = abi.Error
			}
			limit, condition := file.Limits.Layout, ""
			if limit >= site.PageSize {
				limit, condition = file.Limits.Declared, " with glibc before "+lenientGLIBC
			}
			name := file.Path
			if file.Package != "" {
				name += " of " + file.Package
			}
			finding := r.add(severity, fixForSmallPages(file),
				"%s has pages of %d KiB, and %s loads only under %d KiB or less%s",
				site.Name, site.PageSize>>10, name, limit>>10, condition)
			finding.Location = file.Path
		}
	}
}

// filesThatFail returns one file of each package that does not load under a page size and a glibc.
// The glibc may be unknown.
func (f *Facts) filesThatFail(pageSize int, glibc string) []abi.SmallPageFile {
	isStrict := glibc == "" || before(glibc, lenientGLIBC)
	var failing []abi.SmallPageFile
	for _, file := range f.SmallPageFiles {
		if file.Limits.Layout >= pageSize && (file.Limits.Declared >= pageSize || !isStrict) {
			continue
		}
		index := slices.IndexFunc(failing, func(other abi.SmallPageFile) bool {
			return file.Package != "" && other.Package == file.Package
		})
		if index < 0 {
			failing = append(failing, file)
		} else if !failing[index].Essential {
			failing[index] = file
		}
	}
	return failing
}

func fixForSmallPages(file abi.SmallPageFile) string {
	return fmt.Sprintf("use a release of %s that was built for 64 KiB pages, "+
		"or compile it from source with LDFLAGS=-Wl,-z,max-page-size=65536", cmp.Or(file.Package, file.Path))
}
