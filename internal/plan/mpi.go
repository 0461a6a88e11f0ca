package plan

import (
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/plan/catalogue"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// chooseMPI takes the pinned MPI, or else the first in order of preference that suits the sites best.
func (s *solver) chooseMPI(p subproblem) *decision {
	if source, isBlock := p.settings.MPIs[p.mpi]; isBlock {
		return checkMPISource(p, source)
	}
	wantedName, wantedRange := stack.SplitMPI(p.mpi)
	if wantedName == stack.None {
		return withoutMPI(p)
	}

	names := []string{wantedName}
	if wantedName == "" {
		names = stack.MPINames
	}
	reason := "the newest of the MPI that Horovod is tested with"
	if frameworks.Get(p.release.wheel.Name).Horovod == nil {
		reason = "the newest of the default MPI"
	}
	if len(p.settings.Sites) > 0 {
		reason = "the newest that suits the sites"
	}
	known := catalogue.Components().MPI
	defaultRelease := known[names[0]].Newest()

	var best *decision
	for _, name := range moveToFront(names, s.known.Pins.MPI) {
		search := componentSearch{
			name:   name,
			wanted: wantedRange,
			known:  known[name].Versions,
			try:    func(release string) *decision { return s.tryMPI(p, name, release) },
		}
		if name == s.known.Pins.MPI {
			search.pinned = s.known.Pins.MPIVersion
		}

		decided, mpi := search.run()
		pinDecided := mpi.Version == search.pinned && mpi.Version != defaultRelease
		value := name + "==" + mpi.Version
		decided.choice = choice{axis: stack.MPI, value: value, reason: s.reasonFor(pinDecided, reason)}
		decided.apply = func(b *Build) { b.MPI = mpi }

		if decided.hasFewerProblems(best) {
			best = decided
		}
		if best.passes() && best.warnings == 0 {
			break
		}
	}
	return best
}

// tryMPI checks one release of a packaged MPI.
func (s *solver) tryMPI(p subproblem, name, release string) *decision {
	facts := p.facts()
	facts.MPI = predictMPI(name, release)
	facts.MPI.Fabrics = rules.PackagedFabrics(name, release)
	return p.newDecision(append(rules.Check(facts, p.topic), s.checkRuledOut(p, Rejection{MPI: name})...))
}

// withoutMPI is the decision to have no MPI, which fails if an extension or a test needs one.
func withoutMPI(p subproblem) *decision {
	findings := append(p.checkExtensionsNeedNoMPI(), p.checkLibrariesNeedNoMPI()...)
	missing := missingLaunchers{mpi: true}
	for _, test := range missing.affectedTests(p.settings.Tests) {
		findings = append(findings, errorFinding(rules.Unsupported, "remove the test's launcher",
			"the test %q is to run under mpirun, and the cell has no MPI", test.Name))
	}
	return p.newDecision(findings)
}

// checkMPISource is the decision for an mpi block, which leaves nothing to choose.
func checkMPISource(p subproblem, source stack.MPISource) *decision {
	facts := p.facts()
	facts.MPI = predictCompiledMPI(source)
	findings := rules.Check(facts, p.topic)
	if source.Configure.With("cuda") && p.isKnownToLackCUDA() {
		findings = append(findings, errorFinding(rules.Unsupported, "remove --with-cuda",
			"the MPI %s is to be built with CUDA, and %s has none", p.mpi, p.release.requirement))
	}

	decided := p.newDecision(findings)
	decided.apply = func(b *Build) {
		b.MPI = &Component{Name: source.Name, Version: source.Version}
		b.MPISource = &source
	}
	return decided
}

// predictMPI describes an MPI with its default process managers and no fabrics.
func predictMPI(name, release string) *abi.MPI {
	return &abi.MPI{
		Name:             name,
		Version:          release,
		Family:           abi.MPIFamily(name),
		PMI:              rules.PackagedPMI(name),
		BackgroundThread: true,
	}
}

// predictCompiledMPI describes an MPI by the options that it is configured with.
func predictCompiledMPI(source stack.MPISource) *abi.MPI {
	mpi := predictMPI(source.Name, source.Version)
	if mpi.Family == abi.MPICH && source.Configure.With("pmix") {
		mpi.PMI = []string{"pmix"}
	}
	if mpi.Family == abi.OpenMPI && version.Major(source.Version) < 5 && source.Configure.With("pmi") {
		mpi.PMI = []string{"pmi1", "pmi2", "pmix"}
	}

	if source.Configure.With("ucx") {
		mpi.Fabrics = []string{abi.InfiniBand, abi.RoCE}
	}
	if source.Configure.With("ofi", "libfabric") {
		mpi.Fabrics = append(slices.Clone(abi.VerbsFabrics), abi.EFA)
	}
	if source.Configure.With("verbs") {
		mpi.Fabrics = append(mpi.Fabrics, abi.RoCE)
	}
	mpi.Fabrics = set.Sorted(mpi.Fabrics)
	return mpi
}
