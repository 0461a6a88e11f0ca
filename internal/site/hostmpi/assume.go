package hostmpi

import (
	"fmt"
	"os"
	"path"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/hostlibs"
	"stackbuild/internal/site/runtimes"
)

// hookSonames maps an MPI family to the library that a runtime's MPI hook looks for in an image.
var hookSonames = map[string]string{abi.OpenMPI: "libmpi.so.40", abi.MPICH: "libmpi.so.12"}

// assume takes the place of [hostMPI.replace] for a site whose library is not on this machine.
// The replacement is nil unless the site gives the library's path. A finding always says what went unchecked.
func assume(site abi.Site, image audit.Linkage, family string) (*Replacement, []abi.Finding) {
	if site.MPILibrary == "" {
		return nil, []abi.Finding{warnOfUnknownLibrary(site, image, family)}
	}

	if findings := checkNotALibrary(site); findings != nil {
		return nil, findings
	}

	message := fmt.Sprintf("there is no MPI library at %s on this machine, so its symbols were not checked",
		site.MPILibrary)
	fix := "run `stackbuild check` on " + site.Name
	if runtimes.Of(site).MountsOnlyDirectories {
		return nil, append(checkHookSoname(site, image, family), rules.SiteMPI.Finding(abi.Warning, message, fix))
	}

	replacement := &Replacement{
		Binds: []runtimes.Bind{{Source: site.MPILibrary, Target: image.MPI.Real, ReadOnly: true}},
	}
	if prefix := hostlibs.InstallPrefix(site.MPILibrary); prefix != "" {
		replacement.Binds = append(replacement.Binds, runtimes.InPlace(prefix))
		replacement.LibraryPath = environ.JoinPath(path.Dir(site.MPILibrary), image.LibraryPath)
	}
	message += ", and the launch line may not bind all that it needs"
	return replacement, []abi.Finding{rules.SiteMPI.Finding(abi.Warning, message, fix)}
}

// checkNotALibrary is for a site whose MPI was not found. It reports an mpi_library that exists all the same.
func checkNotALibrary(site abi.Site) []abi.Finding {
	if _, err := os.Stat(site.MPILibrary); err != nil {
		return nil
	}
	message := fmt.Sprintf("the mpi_library of %s, %s, is not an MPI library", site.Name, site.MPILibrary)
	return []abi.Finding{rules.SiteMPI.Finding(abi.Error, message, "give the path of its libmpi")}
}

// checkHookSoname reports an image whose MPI has another name than the one that the runtime's hook replaces.
func checkHookSoname(site abi.Site, image audit.Linkage, family string) []abi.Finding {
	if image.MPI.Soname == hookSonames[family] {
		return nil
	}
	fix := fmt.Sprintf("use an image whose MPI is named %s", hookSonames[family])
	return []abi.Finding{rules.SiteMPI.Finding(abi.Warning, describeHookSoname(site, image, family), fix)}
}

func describeHookSoname(site abi.Site, image audit.Linkage, family string) string {
	return fmt.Sprintf("%s replaces %s, and the image's MPI is named %s, so it may be left in place",
		runtimes.Of(site).Name, hookSonames[family], image.MPI.Soname)
}

// warnOfUnknownLibrary says what happens on a site that does not give the path of its MPI library.
func warnOfUnknownLibrary(site abi.Site, image audit.Linkage, family string) abi.Finding {
	message := site.Name + " does not say where its MPI library is, so its symbols were not checked"
	switch {
	case !runtimes.Of(site).HasMPIHook(family):
		message += ", and unless the site's binds replace it, the launch line runs the image's own"
	case image.MPI.Soname != hookSonames[family]:
		message = describeHookSoname(site, image, family)
	}
	return rules.SiteMPI.Finding(abi.Warning, message, "add mpi_library to the site, as `stackbuild probe` does")
}
