package hostmpi

import (
	"cmp"
	"path"
	"regexp"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/loader"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/site/hostlibs"
	"stackbuild/internal/site/wi4mpi"
)

// A translation puts Wi4MPI between a target's code and a site's MPI. Wi4MPI's library is preloaded, so that it
// gets the calls, and the host's libraries are preloaded after it. The checks are in translatecheck.go.
type translation struct {
	Host
	site     abi.Site
	from, to wi4mpi.ABI
	// translator is Wi4MPI's library, and libmpi is the host's.
	translator, libmpi hostFile
	// fortran is the host's Fortran bindings. Its path is empty if they are not found.
	fortran hostFile
}

// A hostFile is one of the site's libraries.
type hostFile struct {
	path string
	// library is nil if it is not on this machine.
	library *hostlibs.Library
}

func fileOf(library *hostlibs.Library) hostFile {
	if library == nil {
		return hostFile{}
	}
	return hostFile{path: library.Real, library: library}
}

// name returns the library's soname, or else the name of its file.
func (f hostFile) name() string {
	if f.library == nil {
		return path.Base(f.path)
	}
	return f.library.Name()
}

func (f hostFile) onHost() string      { return f.path }
func (f hostFile) inContainer() string { return hostlibs.PathOf(f.name()) }

// translate works out how a target runs through a site's Wi4MPI, and checks that it can.
func (h Host) translate(site abi.Site, plan *hostlibs.Plan) (*Replacement, []abi.Finding) {
	t := h.newTranslation(site)
	if obstacle := t.findObstacle(); obstacle != nil {
		err := errkind.Usage("%s; %s", obstacle.Message, obstacle.Fix)
		return &Replacement{Err: err}, []abi.Finding{*obstacle}
	}

	findings := t.check()
	var replacement *Replacement
	if h.target.Facts.OnHost {
		replacement = t.inEnvironment()
	} else {
		var bindFindings []abi.Finding
		replacement, bindFindings = t.inContainer(plan)
		findings = append(findings, bindFindings...)
	}

	replacement.Family = abi.MPIFamily(site.MPI)
	if h.library != nil {
		replacement.PMI = h.library.protocols(site)
		replacement.Launchers = h.library.findLaunchers()
	}
	return replacement, findings
}

func (h Host) newTranslation(site abi.Site) translation {
	mpi := h.target.Manifest.MPI
	t := translation{
		Host:   h,
		site:   site,
		from:   wi4mpi.ABIOf(cmp.Or(mpi.Name, mpi.Family)),
		to:     wi4mpi.ABIOf(site.MPI),
		libmpi: hostFile{path: site.MPILibrary},
	}

	t.translator.path = h.installation.Translator(t.from, t.to)
	if t.usesInterface() {
		t.translator.path = h.installation.Backend(t.to)
	}
	t.translator.library = hostlibs.Open(t.translator.path)

	if h.library != nil {
		t.libmpi = fileOf(h.library.libmpi)
		t.fortran = fileOf(findFortranBindings(h.library.libmpi))
	}
	return t
}

// usesInterface reports whether the target was linked against Wi4MPI's own libmpi, and not against a real MPI.
// That library opens the translator by itself.
func (t translation) usesInterface() bool {
	return defines(t.target.Linkage.MPI, wi4mpi.InterfaceSymbol)
}

// isWithinFamily reports whether the target's code could also call the host's library directly.
func (t translation) isWithinFamily() bool {
	return abi.MPIFamily(t.site.MPI) == t.target.Manifest.MPI.Family
}

// fortranPatterns are where an MPI's Fortran bindings may be, relative to the directory of its libmpi.
var fortranPatterns = []string{"libmpi_mpifh*.so.*", "libmpifort*.so.*", "libmpichfort.so.*"}

// findFortranBindings opens the Fortran bindings that belong to an MPI. It returns nil if there are none.
func findFortranBindings(libmpi *hostlibs.Library) *hostlibs.Library {
	root := rootfs.OnDisk("/")
	dir := path.Dir(libmpi.Real)
	// Intel MPI has them one directory up.
	for _, searched := range []string{dir, path.Dir(dir)} {
		for _, pattern := range fortranPatterns {
			for _, file := range root.Glob(searched, pattern) {
				// A system's directory may hold several MPIs.
				bindings := hostlibs.Open(file, dir)
				if bindings != nil && slices.Contains(bindings.Needed, libmpi.Name()) {
					return bindings
				}
			}
		}
	}
	return nil
}

// bindingsLibrary matches an MPI's libraries for C++ and Fortran.
var bindingsLibrary = regexp.MustCompile(`^libmpi(ch)?(cxx|fort|f90|_cxx|_mpifh|_usempi\w*)(-\w+)?\.so`)

// ownLibraries returns the target's MPI library, and those of its bindings that the target loads.
func (t translation) ownLibraries() []*loader.Mapping {
	libraries := []*loader.Mapping{t.target.Linkage.MPI}
	for _, loaded := range t.target.Linkage.Process.Mappings {
		if bindingsLibrary.MatchString(loaded.Name()) {
			libraries = append(libraries, loaded)
		}
	}
	return libraries
}

// preload returns the libraries that every rank loads first, in that order, given where it finds the host's.
func (t translation) preload(locate func(hostFile) string) []string {
	switch {
	case t.usesInterface():
		// The translator needs its symbols, which Python would keep local to the module that loads it.
		return []string{t.target.Linkage.MPI.Real}
	case t.fortran.path == "":
		return []string{locate(t.translator), locate(t.libmpi)}
	default:
		return []string{locate(t.translator), locate(t.fortran), locate(t.libmpi)}
	}
}

// inContainer binds the libraries into an image's container.
func (t translation) inContainer(plan *hostlibs.Plan) (*Replacement, []abi.Finding) {
	var problems hostlibs.Problems
	add := func(file hostFile, soname string) {
		if file.library == nil {
			plan.AddUnread(file.path, soname)
			return
		}
		problems = problems.Join(plan.Add(file.library, soname))
	}

	// The image's own MPI must not be loaded at all. It would get the calls of a program that opens it by name,
	// as the self-test does, and those of the functions that mpi4py uses only where they exist.
	// The loader takes two names of one file for one library, so the preloaded one can stand in for it.
	switch {
	case t.usesInterface():
	case t.isWithinFamily():
		add(t.libmpi, t.target.Linkage.MPI.Name())
	default:
		for _, own := range t.ownLibraries() {
			add(t.translator, own.Name())
		}
	}
	for _, file := range []hostFile{t.translator, t.libmpi, t.fortran} {
		if file.path != "" {
			add(file, file.name())
		}
	}

	replacement := &Replacement{
		Binds:       plan.Binds(),
		LibraryPath: plan.LibraryPath(),
		Preload:     t.preload(hostFile.inContainer),
		Variables:   t.variables(hostFile.inContainer),
	}
	return replacement, reportProblems(problems, t.site, plan.Image)
}

// inEnvironment names the libraries where they are, for a job with no container.
func (t translation) inEnvironment() *Replacement {
	replacement := &Replacement{Preload: t.preload(hostFile.onHost), Variables: t.variables(hostFile.onHost)}
	if t.usesInterface() {
		return replacement
	}

	// The host's directories must not go on the library path, where they would hide the environment's libraries.
	if t.library != nil {
		for _, dependency := range t.libmpi.library.Scope()[1:] {
			if dependency.Route == loader.ByLibraryPath && hostlibs.InstallPrefix(dependency.Real) != "" {
				replacement.Preload = append(replacement.Preload, dependency.Real)
			}
		}
	}

	// No bind can cover the environment's own MPI, but a library with its soname is taken for it once loaded.
	root := rootfs.OnDisk("/")
	for _, own := range t.ownLibraries() {
		if t.isWithinFamily() && (own != t.target.Linkage.MPI || own.Name() == t.libmpi.name()) {
			continue
		}
		candidates := t.installation.EmptyLibraries(t.from, own.Name())
		if index := slices.IndexFunc(candidates, root.IsFile); index >= 0 {
			replacement.Preload = append(replacement.Preload, candidates[index])
		}
	}
	return replacement
}

// variables returns Wi4MPI's settings, given where a rank finds each library.
func (t translation) variables(locate func(hostFile) string) []string {
	libmpi := locate(t.libmpi)
	// Wi4MPI's own libmpi opens whatever is named for Fortran, so something has to be.
	fortran := locate(cmp.Or(t.fortran, t.libmpi))
	variables := []string{
		"WI4MPI_RUN_MPI_C_LIB=" + libmpi,
		"WI4MPI_RUN_MPIIO_C_LIB=" + libmpi,
		"WI4MPI_RUN_MPI_F_LIB=" + fortran,
		"WI4MPI_RUN_MPIIO_F_LIB=" + fortran,
		"WI4MPI_TO=" + string(t.to),
	}
	// mpi4py's fast reductions free a communicator in a callback, where Wi4MPI translates no calls.
	variables = append(variables, "MPI4PY_RC_FAST_REDUCE=0")
	if t.site.Wi4MPI != "" {
		// MPI_Init prints it.
		variables = append(variables, "WI4MPI_VERSION="+t.site.Wi4MPI)
	}
	if t.usesInterface() {
		return append(variables, "WI4MPI_WRAPPER_LIB="+locate(t.translator))
	}
	// mpi4py's wheels have a module for each family, and would choose by the symbols of the host's library.
	return append(variables, "WI4MPI_FROM="+string(t.from), "MPI4PY_MPIABI="+t.target.Manifest.MPI.Family)
}

// findLaunchers returns the paths of the launchers that come with an MPI, by their usual names.
func (l *hostMPI) findLaunchers() map[string]string {
	prefix := hostlibs.Prefix(l.libmpi.Real)
	if prefix == "" {
		return nil
	}

	root := rootfs.OnDisk("/")
	bin := path.Join(prefix, "bin")
	launchers := map[string]string{}
	for _, name := range []string{abi.Mpirun, abi.Mpiexec} {
		// Debian installs every MPI under /usr, with a suffix on its programs. The plain name may be another's.
		candidates := []string{path.Join(bin, name+"."+l.measured.Name), path.Join(bin, name)}
		if index := slices.IndexFunc(candidates, root.IsFile); index >= 0 {
			launchers[name] = candidates[index]
		}
	}
	return launchers
}
