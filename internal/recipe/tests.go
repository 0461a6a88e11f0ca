package recipe

import (
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// These are in the output of each of [Recipe.TestSteps]. Such a step exits with 0 even if a test fails.
const (
	// TestReport is a JSON list of abi.Test, with the tests that passed.
	TestReport = "/passed.json"
	// TestResults is a JSON list that says what became of each launch.
	TestResults = "/results.json"
	// TestOutputs is the directory of the files that a test block keeps.
	TestOutputs = "/outputs"
)

// testEnv is added to the image's variables in a test step.
var testEnv = map[string]string{
	"HOME":                    "/tmp",
	"PYTHONDONTWRITEBYTECODE": "1",
	"OMP_NUM_THREADS":         "1",
	// Ranks must start on one core too, and stay on loopback even where the step has the host's network.
	"OMPI_MCA_rmaps_base_oversubscribe":     "1",
	"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
	"OMPI_MCA_btl_tcp_if_include":           "lo",
	"OMPI_MCA_oob_tcp_if_include":           "lo",
	"GLOO_SOCKET_IFNAME":                    "lo",
	// A step has no /sys, which UCX reports as an error that would be taken for the cause of any failure.
	"UCX_LOG_LEVEL": "fatal",
}

// arm64TestEnv is added to that on ARM. A step may have no /sys, and there hwloc has no other way to find the cores
// that Open MPI would map the ranks to.
var arm64TestEnv = map[string]string{
	"OMPI_MCA_rmaps_base_mapping_policy":    "slot",
	"OMPI_MCA_hwloc_base_binding_policy":    "none",
	"PRTE_MCA_rmaps_default_mapping_policy": "slot:oversubscribe",
}

const testTimeoutSeconds = 600

// A launch is one command for scripts/run_tests.py to start under a launcher.
type launch struct {
	Launcher string   `json:"launcher"`
	Ranks    int      `json:"ranks"`
	Command  []string `json:"command"`
	// Name is what the test is recorded as. It is empty for a command that reports its own checks, like the self-test.
	Name string `json:"name,omitempty"`
	// Title is what a report calls the launch.
	Title string `json:"title"`
	// TimeoutSeconds is for Setup and Command together.
	TimeoutSeconds int `json:"timeout_seconds"`

	// Only a test block has these. Without a Directory, the command starts in a new and empty one.
	Setup     []string `json:"setup,omitempty"`
	Directory string   `json:"directory,omitempty"`
	Outputs   []string `json:"outputs,omitempty"`
}

func newLaunch(name, launcher string, ranks int, command ...string) launch {
	if launcher == stack.None {
		// The test must not be recorded with ranks that it did not have.
		ranks = 1
	}
	return launch{
		Name: name, Title: name, Launcher: launcher, Ranks: ranks, Command: command, TimeoutSeconds: testTimeoutSeconds,
	}
}

// newReportingLaunch returns the launch of a command that reports its own checks.
func newReportingLaunch(title, launcher string, ranks int, command ...string) launch {
	reporting := newLaunch("", launcher, ranks, command...)
	reporting.Title = title
	return reporting
}

// addTests adds the steps that test the finished filesystem, which is merged from root.
func (b *builder) addTests(root []Name) {
	b.addPackageChecks(root)
	b.addSelfTest(root)
	b.addCompilerTest(root)
	b.addImports(root)
	b.addUserTests(root)
}

// launchersOf lists the launchers that the self-test runs under. The first is the default for the stack's own tests.
func launchersOf(build plan.Build) []string {
	if build.Vendor != nil {
		if len(build.VendorLaunchers) == 0 {
			return []string{stack.None}
		}
		return build.VendorLaunchers
	}
	var launchers []string
	if build.MPI != nil {
		launchers = append(launchers, stack.Mpirun)
	}
	if build.HasHorovod() {
		if build.MPI != nil && rules.HorovodrunStarts(build.Horovod, build.MPI.Name) {
			launchers = append(launchers, stack.Horovodrun)
		}
		return append(launchers, stack.Gloo)
	}
	if hasTorchrun(build) {
		launchers = append(launchers, stack.Torchrun)
	}
	if len(launchers) == 0 {
		return []string{stack.None}
	}
	return launchers
}

func hasTorchrun(build plan.Build) bool {
	return frameworks.HasTorchrun(build.Wheel.Name, build.Wheel.Version)
}

func (b *builder) addSelfTest(root []Name) {
	files := map[string][]byte{}
	launches := b.selfTestLaunches(files)
	step := b.newTestStep(selfTestStep, "test on real ranks", launches, files)
	b.addSteps(b.onFinishedImage(b.takingRequests(step), root, frameworkOnly))
}

// addCompilerTest tries torch.compile, and the compiler of a development image. Each keeps one core busy for long,
// so they have a step beside the self-test's.
func (b *builder) addCompilerTest(root []Name) {
	files := map[string][]byte{}
	var launches []launch
	if b.build.JIT != nil && rules.HasTorchCompile(b.build.Wheel.Framework, b.build.Python.Minor) {
		launches = append(launches, selfTestLaunch(stack.None, 1, "--check", "compile"))
	}
	if b.build.Declared.Devel {
		files[linkCheckFile] = []byte(frameworkOf(b.build).Native.LinkCheck)
		launches = append(launches, linkCheckLaunch(b.build))
	}
	if len(launches) > 0 {
		step := b.newTestStep(compilerTestStep, "test the image's compiler", launches, files)
		b.addSteps(b.onFinishedImage(b.takingRequests(step), root, frameworkOnly))
	}
}

// takingRequests makes a test step write [RequestLog].
func (b *builder) takingRequests(step Step) Step {
	maps.Copy(step.Scripts, scripts("on_request.py"))
	step.Env = append(step.Env, "STACKBUILD_ON_REQUEST="+sitePackages(b.build))
	return step
}

// selfTestLaunches runs the self-test under each launcher, and then the checks that only PyTorch has.
func (b *builder) selfTestLaunches(files map[string][]byte) []launch {
	build := b.build
	launchers := launchersOf(build)
	var launches []launch
	for _, launcher := range launchers {
		launches = append(launches, b.withOwnRanks(selfTestLaunch(launcher, 2), 2, files))
	}
	if build.Wheel.Name == frameworks.PyTorch && build.HasHorovod() {
		launches = append(launches, selfTestLaunch(launchers[0], 4, "--check", "optimizers"))
	}
	if launcher := b.distributedTestLauncher(); launcher != "" {
		launches = append(launches, selfTestLaunch(launcher, 2, "--check", "distributed"))
	}
	return launches
}

// distributedTestLauncher returns the launcher under which to test torch.distributed, or "" if there is none.
func (b *builder) distributedTestLauncher() string {
	switch {
	case b.build.Wheel.Name != frameworks.PyTorch:
		return ""
	case hasTorchrun(b.build):
		return stack.Torchrun
	case b.build.Vendor != nil:
		return launchersOf(b.build)[0]
	case b.isDerived() && !b.inputs[lock.FromInput].Image.Manifest.CanTestTorchDistributed():
		// The image keeps the self-test of the one that it builds on, and that needs torchrun.
		return ""
	case b.build.MPI != nil:
		return stack.Mpirun
	default:
		return stack.None
	}
}

func selfTestLaunch(launcher string, ranks int, args ...string) launch {
	command := append([]string{"stackbuild-selftest", "--device", "cpu"}, args...)
	title := strings.Join(append([]string{"self-test"}, args...), " ")
	return newReportingLaunch(title, launcher, ranks, command...)
}

// newTestStep returns a step that works through launches, in the image's own environment.
// files are what the launches need in /recipe. The caller gives the step a root.
func (b *builder) newTestStep(name Name, title string, launches []launch, files map[string][]byte) Step {
	allFiles := scripts("run_tests.py", "test_process.py", "debug_record.py", "stack_dumps.py", "suite_outcomes.py")
	allFiles["launches.json"] = mustMarshal(launches)
	maps.Copy(allFiles, files)

	return Step{
		Name:    name,
		Title:   title,
		Scripts: allFiles,
		Command: []string{stackPython, "/recipe/run_tests.py", "/recipe/launches.json", "/out"},
		Env:     b.testStepEnv(nil),
		IsTest:  true,
	}
}

// testStepEnv returns the variables of a test step. declared is the env of a test block.
func (b *builder) testStepEnv(declared map[string]string) []string {
	env := setVariables(b.recipe.Env, testEnv)
	if b.build.Platform == platform.ARM64 {
		env = setVariables(env, arm64TestEnv)
	}
	// A reference that stays unexpanded is no finding here, because it does not reach the image.
	env, _ = withDeclaredEnv(env, declared)
	if !needsStubs(b.build) {
		return env
	}
	libraryPath := strings.TrimSuffix(StubsDir+":"+environ.Parse(env)["LD_LIBRARY_PATH"], ":")
	return setVariables(slices.Concat(env, stubsEnv(b.build)), map[string]string{"LD_LIBRARY_PATH": libraryPath})
}
