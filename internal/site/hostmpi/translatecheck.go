package hostmpi

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/base/version"
	"stackbuild/internal/rules"
	"stackbuild/internal/site/runtimes"
)

// findObstacle returns the reason why no launch line would work, or nil.
// It is an error only if this machine shows that the target cannot run on the site.
func (t translation) findObstacle() *abi.Finding {
	obstacle := func(severity abi.Severity, fix, format string, args ...any) *abi.Finding {
		finding := rules.SiteWi4MPI.Finding(severity, fmt.Sprintf(format, args...), fix)
		return &finding
	}
	const noLine = ", so it was not checked, and there is no launch line"
	site := t.site

	if site.Wi4MPIRoot == "" {
		return obstacle(abi.Warning, "add wi4mpi_root to the site, as `stackbuild probe` does",
			"%s does not say where its Wi4MPI is installed"+noLine, site.Name)
	}
	if t.libmpi.path == "" {
		return obstacle(abi.Warning, "add mpi and mpi_library to the site, as `stackbuild probe` does",
			"neither %s nor the settings of its Wi4MPI lead to the host's MPI library"+noLine, site.Name)
	}
	if t.library == nil {
		if findings := checkNotALibrary(site); findings != nil {
			return &findings[0]
		}
	}
	if site.MPI == "" {
		return obstacle(abi.Warning, "add mpi to the site",
			"%s does not say which MPI Wi4MPI translates to, and %s is not on this machine"+noLine,
			site.Name, site.MPILibrary)
	}

	if _, err := os.Stat(site.Wi4MPIRoot); err == nil && t.translator.library == nil {
		return obstacle(abi.Error,
			"set wi4mpi_root to a complete installation of Wi4MPI: the directory that holds bin/wi4mpi",
			"%s translates to %s, and has no usable library at %s", site.Name, site.MPI, t.translator.path)
	}

	if !t.target.Facts.OnHost && runtimes.Of(site).MountsOnlyDirectories {
		return obstacle(abi.Warning, t.fixWithoutWi4MPI(),
			"%s cannot bind the files of Wi4MPI into a container"+noLine, runtimes.Of(site).Name)
	}
	for _, file := range t.preload(hostFile.onHost) {
		// The loader splits its list at these, and has no quoting.
		if t.target.Facts.OnHost && strings.ContainsAny(file, " :") {
			return obstacle(abi.Error, "install it under a path with no space or colon",
				"LD_PRELOAD cannot name %q", file)
		}
	}
	return nil
}

// fixWithoutWi4MPI says how the target can call the host's MPI directly. An image of the host's family is not
// enough, because Wi4MPI translates within a family too.
func (t translation) fixWithoutWi4MPI() string {
	const bind = `set mpi_mode = "bind"`
	switch {
	case t.target.Facts.OnHost:
		return t.target.Facts.HostMPIFix(t.site)
	case t.isWithinFamily():
		return bind
	default:
		return bind + ", and " + t.target.Facts.HostMPIFix(t.site)
	}
}

// check checks the libraries that are on this machine, and says which are not.
func (t translation) check() []abi.Finding {
	findings := t.checkMPI4Py()
	var unread []string
	for _, file := range []hostFile{t.translator, t.libmpi} {
		if file.library == nil {
			unread = append(unread, file.path)
		} else {
			findings = append(findings, checkDependencies(file.library)...)
		}
	}
	if t.library != nil {
		findings = append(findings, t.library.checkCapabilities(t.site)...)
	}

	if len(unread) > 0 {
		message := fmt.Sprintf("this machine has no %s, so neither symbols nor the need for glibc were checked, "+
			"and the launch line may not bring in all that Wi4MPI needs", strings.Join(unread, " and no "))
		fix := "run `stackbuild check` on " + t.site.Name + "; if this is it, correct wi4mpi_root or mpi_library"
		return append(findings, rules.SiteWi4MPI.Finding(abi.Warning, message, fix))
	}
	findings = append(findings, t.checkHostSymbols()...)
	if t.usesInterface() {
		return findings
	}
	return slices.Concat(findings, t.checkSymbols(), t.checkFortran())
}

// checkMPI4Py reports an mpi4py that sends the sizes of Python objects as MPI_COUNT, which it does from release 4.
// That datatype is missing from Wi4MPI's table of constants, and only a translator to Open MPI shows if it has it.
func (t translation) checkMPI4Py() []abi.Finding {
	release := t.target.Facts.Versions["mpi4py"]
	if version.Major(release) < 4 {
		return nil
	}
	isCount := func(symbol string) bool { return symbol == "ompi_mpi_count" }
	if t.translator.library != nil && len(importsWhere(t.translator.library.Mapping, isCount)) > 0 {
		return nil
	}

	message := fmt.Sprintf("mpi4py %s uses MPI_COUNT in its collectives of Python objects, such as bcast and "+
		"allreduce; Wi4MPI 3.7.1 crashes on that datatype, and that of %s is not known to translate it; "+
		"collectives of buffers, such as Bcast and Allreduce, work", release, t.site.Name)
	finding := rules.SiteWi4MPI.Finding(abi.Warning, message, t.fixWithoutWi4MPI())
	finding.Source = "https://github.com/cea-hpc/wi4mpi/blob/v3.7.1/generator/C/init_conf.txt"
	return []abi.Finding{finding}
}

// openMPISymbol matches the handles and constants of Open MPI, which a translator to it links against.
var openMPISymbol = regexp.MustCompile(`^(ompi_|OMPI_|mpi_fortran_)`)

// checkHostSymbols reports handles of Open MPI that the translator needs in order to load, and the host's lacks.
func (t translation) checkHostSymbols() []abi.Finding {
	translator := t.translator.library.Mapping
	missing := importsWhere(translator, func(symbol string) bool {
		return openMPISymbol.MatchString(symbol) && !t.libmpi.library.Provides(symbol)
	})
	if len(missing) == 0 {
		return nil
	}
	message := describeMissing(translator, missing, t.libmpi.path, t.site)
	const fix = "set wi4mpi_root to a Wi4MPI that supports this release of Open MPI"
	return []abi.Finding{rules.SiteWi4MPI.Finding(abi.Error, message, fix)}
}

// users returns the target's files that call its MPI, whether they are Python's modules or libraries such as HDF5.
func (t translation) users() []*loader.Mapping {
	own := t.ownLibraries()
	users := slices.Clone(t.target.Linkage.Users)
	for _, loaded := range t.target.Linkage.Process.Mappings {
		isListed := slices.ContainsFunc(users, func(user *loader.Mapping) bool { return user.Real == loaded.Real })
		if !isListed && !slices.Contains(own, loaded) && slices.ContainsFunc(own, loaded.NeedsDirectly) {
			users = append(users, loaded)
		}
	}
	return users
}

var mpiFunction = regexp.MustCompile(`^P?MPIX?_[A-Z][a-z_]`)

// checkSymbols reports each of the target's files that imports MPI symbols which Wi4MPI does not translate.
// Functions matter within a family too, since Wi4MPI numbers by itself the objects that a program creates.
func (t translation) checkSymbols() []abi.Finding {
	replaced := t.ownLibraries()
	if t.isWithinFamily() {
		// The target keeps its bindings.
		replaced = replaced[:1]
	}
	isUntranslated := func(symbol string) bool {
		isFromMPI := slices.ContainsFunc(replaced, func(own *loader.Mapping) bool { return defines(own, symbol) })
		isHandleOfHost := t.isWithinFamily() && !mpiFunction.MatchString(symbol) && t.libmpi.library.Provides(symbol)
		return isFromMPI && !isHandleOfHost && !defines(t.translator.library.Mapping, symbol)
	}
	isUndefined := func(symbol string) bool { return !t.libmpi.library.Provides(symbol) }

	var findings []abi.Finding
	for _, user := range t.users() {
		missing := importsWhere(user, isUntranslated)
		if len(missing) == 0 {
			continue
		}
		severity, consequence := abi.Warning, "a call of one would reach the host's MPI untranslated, and may crash"
		if slices.ContainsFunc(missing, isUndefined) {
			severity, consequence = abi.Error, "it would not load"
		}
		message := describeMissing(user, missing, t.translator.path, t.site) + ", so " + consequence
		findings = append(findings, rules.SiteWi4MPI.Finding(severity, message, t.fixWithoutWi4MPI()))
	}
	return findings
}

// checkFortran reports a target that calls MPI from Fortran, if the host's MPI has no bindings to pass the calls to.
func (t translation) checkFortran() []abi.Finding {
	if t.fortran.library != nil {
		return nil
	}
	isFortranCall := func(symbol string) bool {
		return strings.HasPrefix(symbol, "mpi_") && defines(t.translator.library.Mapping, symbol)
	}
	for _, user := range t.users() {
		if len(importsWhere(user, isFortranCall)) > 0 {
			message := fmt.Sprintf("%s calls MPI from Fortran, and there are no Fortran bindings beside %s on %s",
				user.Real, t.libmpi.path, t.site.Name)
			const fix = "set mpi_library to an MPI that was built with Fortran support"
			return []abi.Finding{rules.SiteWi4MPI.Finding(abi.Warning, message, fix)}
		}
	}
	return nil
}
