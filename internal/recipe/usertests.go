package recipe

import (
	"cmp"
	"path"
	"slices"

	"stackbuild/internal/base/environ"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// Each test block is a step of its own, so that it has its own files and packages, and is cached by itself.

// turnDir is an empty directory that scripts/run_tests.py leaves in its output. Each test block's step mounts that of
// the one before. It therefore waits for that step, and yet is cached regardless of it.
const turnDir = "/turn"

// addUserTests adds the stack's test blocks, which run one after another on the filesystem that root makes.
func (b *builder) addUserTests(root []Name) {
	var previous Name
	for _, test := range b.build.Declared.Tests {
		step := b.onFinishedImage(b.newUserTestStep(test), slices.Concat(root, b.addTestLayers(test)), wholeImage)
		if previous != "" {
			step.Mounts = []Mount{{From: previous, Dir: turnDir, At: "/input"}}
		}
		b.addSteps(step)
		previous = step.Name
	}
}

// addTestLayers adds the layers that only one test has, and returns their names.
func (b *builder) addTestLayers(test stack.Test) []Name {
	wheels := b.inputs[TestInput(test)].Files[testGroup]
	layers := withoutEmpty(packageLayer(testPackagesLayerOf(test), wheels, wheelTarget(b.build)))
	for i, hash := range b.build.TestFileDigests[test.Name] {
		layers = append(layers, copiedLayer(testFilesLayerOf(test, i), test.Files[i], hash))
	}
	if runsAmongItsFiles(test) {
		write := func(tree *layer.Tree) { tree.PutBytes(scriptPathOf(test), 0o644, test.Content) }
		layers = append(layers, Layer{Name: testScriptLayerOf(test), Finish: write})
	}

	b.recipe.Layers = append(b.recipe.Layers, layers...)
	var names []Name
	for _, l := range layers {
		names = append(names, l.Name)
	}
	return names
}

// runsAmongItsFiles reports whether a test's script goes into its working directory, where it finds its neighbours.
func runsAmongItsFiles(test stack.Test) bool {
	return test.Script != "" && len(test.Files) > 0
}

// scriptPathOf returns the path of a test's script in its step.
func scriptPathOf(test stack.Test) string {
	if runsAmongItsFiles(test) {
		return stack.PathInTestDir(test.Script)
	}
	return path.Join("/recipe/tests", test.Name, path.Base(test.Script))
}

func (b *builder) newUserTestStep(test stack.Test) Step {
	files := scripts("run_python_test.py", "find_tests.py", "strict-shell.sh")
	// addFile puts a file in the test's own part of /recipe, and returns the command that runs it.
	addFile := func(name string, content []byte) []string {
		relative := path.Join("tests", test.Name, name)
		files[relative] = content
		return b.commandToRun("/recipe/" + relative)
	}

	var command []string
	switch {
	case test.Command != "":
		command = addFile("command.sh", []byte(test.Command+"\n"))
	case runsAmongItsFiles(test):
		command = b.commandToRun(scriptPathOf(test))
	default:
		command = addFile(path.Base(test.Script), test.Content)
	}

	launcher := cmp.Or(test.Launcher, launchersOf(b.build)[0])
	testLaunch := newLaunch(test.Name, launcher, test.Ranks, slices.Concat(command, test.Args)...)
	if test.Launcher != stack.None {
		testLaunch = b.withOwnRanks(testLaunch, test.Ranks, files)
	}
	testLaunch.Directory = stack.TestDir
	testLaunch.Outputs = test.Outputs
	if test.Setup != "" {
		testLaunch.Setup = addFile("setup", []byte(test.Setup+"\n"))
	}
	if test.Timeout != 0 {
		testLaunch.TimeoutSeconds = int(test.Timeout.Seconds())
	}

	step := b.newTestStep(UserTestStep(test.Name), "test "+test.Name, []launch{testLaunch}, files)
	step.Dir = stack.TestDir
	step.Env = b.testStepEnv(test.Env)
	isAbsent := func(command string) bool { return command == "" }
	step.UserCommands = slices.DeleteFunc([]string{test.Setup, test.Command}, isAbsent)
	return step
}

// commandToRun returns the command that runs a user's script in one process.
func (b *builder) commandToRun(script string) []string {
	if path.Ext(script) == ".py" {
		return []string{"python", "/recipe/run_python_test.py", script}
	}
	imageBashEnv := environ.Parse(b.recipe.Env)["BASH_ENV"]
	return []string{"env", "IMAGE_BASH_ENV=" + imageBashEnv, "BASH_ENV=/recipe/strict-shell.sh", "bash", script}
}

// TestInput names the input of a lock that holds a test's packages.
func TestInput(test stack.Test) string {
	return stack.TestAttribute + test.Name
}

// TestRequest asks for what a test needs besides the image's packages, which are in inputs and stay as they are.
func TestRequest(build plan.Build, inputs lock.Cell, test stack.Test) lock.Request {
	request := newUserRequest(build.Declared, build.LocalPackages, build.Python.Minor)
	request.GLIBC = glibcLimit(build)
	request.Policy = wheelsOnlyPolicy(build.Declared)
	request.Groups = []lock.Group{group(testGroup, test.Packages...)}
	request.Overrides = specsOf(build.Declared.Overrides)
	request.Installed = installedPackages(build, inputs)
	return request
}

// installedPackages lists the image's Python packages as NAME==VERSION. A version that only a build tells is empty.
func installedPackages(build plan.Build, inputs lock.Cell) []string {
	// Where two sources have a package, the image gets it from the later one here.
	versions := map[string]string{}
	add := func(name, release string) { versions[version.PackageName(name)] = release }

	var pinned []string
	if parent := inputs[lock.FromInput].Image; parent != nil {
		pinned = parent.Wheels
	}
	for _, spec := range slices.Concat(pinned, frameworkAliases(build)) {
		name := lock.PackageOf(spec)
		add(name, spec[len(name+"=="):])
	}
	for _, file := range inputs[lock.RuntimeInput].Files[CondaGroup] {
		if _, isValid := lock.RangeOf(lock.Wheel, "name=="+file.Version); isValid && file.IsForPython() {
			add(file.Name, file.Version)
		}
	}
	for _, extension := range build.Extensions {
		add(packageOf(extension), extension.Metadata.Version)
	}
	for _, file := range slices.Concat(inputs[lock.SourceInput].All(), inputs[lock.WheelsInput].All()) {
		add(file.Name, file.Version)
	}

	var specs []string
	for name, release := range versions {
		specs = append(specs, name+"=="+release)
	}
	return set.Sorted(specs)
}
