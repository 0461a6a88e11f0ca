package rules

import (
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/abi/platform"
)

// SiteCPU checks that each site's CPUs have the instruction sets that the image needs.
var SiteCPU = &Rule{
	ID:    "site-cpu",
	Title: "The site's CPUs lack an instruction set",
	Explanation: "TensorFlow's wheels need AVX, and crash with \"Illegal instruction\" without it. Horovod uses " +
		"each of AVX, F16C and FMA only if every site has it, and a site without AVX2 gets a glibc that does not " +
		"need AVX2. The rule does not apply to ARM.",
	Fix:              "Build the image with the site among its sites, or supply a wheel that was built for those CPUs.",
	Source:           "https://github.com/tensorflow/tensorflow/releases/tag/v1.6.0",
	Waivable:         true,
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkSiteCPU,
	sourceIsAbout:    frameworks.TensorFlow,
}

func checkSiteCPU(f *Facts, r *report) {
	for _, site := range f.Sites {
		// The flags are x86's. SiteArch reports an image that is for another processor than the site's.
		if known, ok := site.Platform(); ok && known != platform.AMD64 || f.Platform.Get() != platform.AMD64 {
			continue
		}
		missing := slices.DeleteFunc(slices.Clone(f.Requires.CPU), site.HasCPUFlag)
		if len(missing) > 0 {
			r.add(abi.Error, f.fixForCPU(site, missing),
				"the image for %s needs %s, and the CPUs of %s have only %.200s",
				f.framework(), strings.Join(missing, ", "), site.Name, strings.Join(site.CPU, ", "))
		}
	}
}

func (f *Facts) fixForCPU(site abi.Site, missing []string) string {
	flags := strings.Join(missing, ", ")
	isNeededByWheel := slices.ContainsFunc(frameworks.Get(f.Framework.Name).Native.CPUFlags, func(flag string) bool {
		return slices.Contains(missing, flag)
	})
	if !isNeededByWheel {
		return f.chooseFix("add "+site.Name+" to the stack's sites, and build the image again",
			"install builds that were compiled without "+flags)
	}

	build := "a build of " + f.framework() + " that was compiled without " + flags
	return f.chooseFix("supply "+build+" in a wheel block, and waive site-cpu", "install "+build)
}
