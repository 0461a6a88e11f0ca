package recipe

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/environ"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// TestSteps each write a JSON list of abi.Test to [TestReport]. Only the first is in every recipe.
var TestSteps = []Name{builtInTestsStep, importsStep, userTestsStep}

// TestReport is the file in a test step's output that lists the tests that passed.
const TestReport = "/passed.json"

const testTimeoutSeconds = 600

// A launch is one command for scripts/run_tests.py to start under a launcher.
type launch struct {
	Launcher string   `json:"launcher"`
	Ranks    int      `json:"ranks"`
	Command  []string `json:"command"`
	// Name is what the test is recorded as. It is empty for a command that reports its own checks, like the self-test.
	Name           string `json:"name,omitempty"`
	TimeoutSeconds int    `json:"timeout_seconds"`
}

func newLaunch(name, launcher string, ranks int, command ...string) launch {
	if launcher == stack.None {
		// The test must not be recorded with ranks that it did not have.
		ranks = 1
	}
	return launch{Name: name, Launcher: launcher, Ranks: ranks, Command: command, TimeoutSeconds: testTimeoutSeconds}
}

// addTests adds the steps that test the finished filesystem, which is merged from root.
func (b *builder) addTests(root []Name) {
	b.addSteps(b.newBuiltInTestsStep(root))
	b.addImports(root)
	if len(b.build.Declared.Tests) > 0 {
		b.addSteps(b.newUserTestsStep(root, launchersOf(b.build)[0]))
	}
}

// launchersOf lists the launchers that the self-test runs under. The first is the default for the stack's own tests.
func launchersOf(build plan.Build) []string {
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

// newBuiltInTestsStep checks the packages that were built, runs the self-test, and tries the compiler of
// a development image.
func (b *builder) newBuiltInTestsStep(root []Name) Step {
	files := map[string][]byte{}
	launches := slices.Concat(libraryLaunches(b.build, files), b.requirementsLaunches(files),
		importLaunches(b.build, files), b.selfTestLaunches())
	if b.build.Declared.Devel {
		files[linkCheckFile] = []byte(frameworkOf(b.build).Native.LinkCheck)
		launches = append(launches, linkCheckLaunch(b.build))
	}
	step := b.newTestStep(builtInTestsStep, "test on real ranks", root, launches, files)
	step.Mounts = b.libraryTestMounts()
	return step
}

// selfTestLaunches runs the self-test under each launcher, and then the checks that only PyTorch has.
func (b *builder) selfTestLaunches() []launch {
	build := b.build
	launchers := launchersOf(build)
	var launches []launch
	for _, launcher := range launchers {
		launches = append(launches, selfTestLaunch(launcher, 2))
	}
	if build.Wheel.Name == frameworks.PyTorch && build.HasHorovod() {
		launches = append(launches, selfTestLaunch(launchers[0], 4, "--check", "optimizers"))
	}
	if launcher := b.distributedTestLauncher(); launcher != "" {
		launches = append(launches, selfTestLaunch(launcher, 2, "--check", "distributed"))
	}
	if build.JIT != nil && rules.HasTorchCompile(build.Wheel.Framework, build.Python.Minor) {
		launches = append(launches, selfTestLaunch(stack.None, 1, "--check", "compile"))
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
	return newLaunch("", launcher, ranks, command...)
}

// newUserTestsStep runs the stack's test blocks.
func (b *builder) newUserTestsStep(root []Name, defaultLauncher string) Step {
	files := scripts("run_python_test.py", "find_tests.py", "strict-shell.sh")
	var launches []launch
	for _, test := range b.build.Declared.Tests {
		script := path.Join("tests", test.Name, path.Base(test.Script))
		files[script] = test.Content

		command := slices.Concat(b.interpreterOf(script), []string{"/recipe/" + script}, test.Args)
		launcher := cmp.Or(test.Launcher, defaultLauncher)
		launches = append(launches, newLaunch(test.Name, launcher, test.Ranks, command...))
	}
	return b.newTestStep(userTestsStep, "run the stack's tests", root, launches, files)
}

// interpreterOf returns the command that runs a user's test script on one rank.
func (b *builder) interpreterOf(script string) []string {
	if path.Ext(script) != ".sh" {
		return []string{"python", "/recipe/run_python_test.py"}
	}
	imageBashEnv := environ.Parse(b.recipe.Env)["BASH_ENV"]
	return []string{"env", "IMAGE_BASH_ENV=" + imageBashEnv, "BASH_ENV=/recipe/strict-shell.sh", "bash"}
}

// newTestStep returns a step that works through launches, in the image's own environment.
// files are what the launches need in /recipe.
func (b *builder) newTestStep(name Name, title string, root []Name, launches []launch, files map[string][]byte) Step {
	allFiles := scripts("run_tests.py", "stack_dumps.py", "suite_outcomes.py")
	allFiles["launches.json"] = mustMarshal(launches)
	maps.Copy(allFiles, files)

	return Step{
		Name:         name,
		Title:        title,
		Root:         slices.Concat(root, b.present(stubsLayer)),
		Scripts:      allFiles,
		Command:      []string{stackPython, "/recipe/run_tests.py", "/recipe/launches.json", "/out" + TestReport},
		Env:          slices.Concat(b.recipe.Env, stubsEnv(b.build)),
		UsesLoopback: true,
	}
}
