package recipe

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/extension"
	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// buildWithSources plans a stack with three source packages, one of them native and one an automatic extension,
// and with a workspace of a member and a project. It returns inputs that have one file in each group.
func buildWithSources(t *testing.T) (plan.Build, lock.Cell) {
	t.Helper()
	file, err := stack.Parse("test.hcl", []byte(`stack "s" {
		framework = "tensorflow-cpu==2.14.0"
		packages  = ["pure", "native", "ops"]
		conda     = ["libglib"]
	}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	build := *new(plan.Planner).Plan(file.Cells[0], plan.Known{}).Build
	build.NumPy = "1.24.4"
	build.SourcePackages = []sdist.Metadata{
		{Name: "pure", BuildRequires: []string{"setuptools"}},
		{Name: "native", BuildRequires: []string{"numpy>=2", "cython; python_version < '3.12'"}, Native: true},
		{Name: "ops", Native: true, Framework: "tensorflow"},
		{Name: "horovod", BuildRequires: []string{"setuptools"}, Native: true},
	}
	build.Extensions = []plan.Extension{{
		Extension: stack.Extension{Name: "ops", Required: true, Automatic: true},
		Metadata:  extension.Metadata{Name: "ops", Requires: []string{"six"}, BuildRequires: []string{"setuptools<70"}},
	}}
	for _, name := range []string{"member", "app"} {
		build.LocalPackages = append(build.LocalPackages, plan.LocalPackage{
			LocalPackage: stack.LocalPackage{Dir: stack.Copy{Source: "./" + name}},
			Metadata:     sdist.Metadata{Name: name, BuildRequires: []string{"setuptools"}},
			Digest:       "first",
		})
	}
	build.LocalPackages[1].Extras = "[gpu]"

	inputs := lock.Cell{}
	for name, request := range Requests(build, nil) {
		files := map[string][]lock.File{}
		for _, group := range request.Groups {
			files[group.Name] = []lock.File{{Kind: request.Kind, Name: group.Name, SHA256: shortHash(group.Specs)}}
		}
		inputs[name] = lock.Input{Request: request, Files: files}
	}
	wheels := inputs[lock.WheelsInput].Files
	for _, source := range build.SourcePackages {
		archive := lock.File{Kind: lock.Sdist, Name: source.Name, SHA256: source.Name, Metadata: &source}
		wheels[PackagesGroup] = append(wheels[PackagesGroup], archive)
	}
	return build, inputs
}

func stepNamed(t *testing.T, r Recipe, name Name) Step {
	t.Helper()
	i := slices.IndexFunc(r.Steps, func(step Step) bool { return step.Name == name })
	if i < 0 {
		t.Fatalf("there is no step %s", name)
	}
	return r.Steps[i]
}

// changedSteps lists the steps of one recipe that a cache of another would not have.
func changedSteps(before, after Recipe) []Name {
	old, current := before.Ingredients(), after.Ingredients()
	var changed []Name
	for _, step := range after.Steps {
		if !maps.Equal(old[step.Name], current[step.Name]) {
			changed = append(changed, step.Name)
		}
	}
	return changed
}

func TestEachPlainSourceHasBuildRequirements(t *testing.T) {
	build, _ := buildWithSources(t)
	build.Declared.BuildConstraints = []string{"setuptools<80"}
	build.Declared.Policy = abi.ResolverPolicy{NoBinary: []string{":all:"}, Prereleases: true}
	requests := Requests(build, nil)

	var built []string
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if pkg, ok := PackageBuiltWith(name); ok {
			built = append(built, pkg)
		}
	}
	expectList(t, "packages", built, "app", "member", "native", "pure")

	native := requests[SourceBuildInput("native")]
	expectList(t, "requirements", native.Specs(), "cython; python_version < '3.12'", "numpy>=2")
	expectList(t, "overrides", native.Overrides, "numpy==1.24.4")
	expectList(t, "constraints", native.Constraints, "setuptools<80")
	if native.Policy.NoBinary != nil || !native.Policy.Prereleases {
		t.Errorf("the policy is %+v", native.Policy)
	}
	if requests[SourceBuildInput("pure")].Key() != requests[SourceBuildInput("app")].Key() {
		t.Error("equal build requirements make different requests")
	}
}

func TestAnAutomaticExtensionDoesNotChangeTheWheelsRequest(t *testing.T) {
	build, _ := buildWithSources(t)
	with := WheelsRequest(build)
	expectList(t, "its build requirements", Requests(build, nil)[BuildRequiresInput("ops")].Specs(), "setuptools<70")
	expectList(t, "packages", with.Groups[1].Specs, "native", "ops", "pure", "member", "app[gpu]")

	build.Extensions = nil
	if without := WheelsRequest(build); with.Key() != without.Key() {
		t.Errorf("with it: %s\nwithout: %s", with.Key(), without.Key())
	}
}

func TestPackagesRequestKeepsTheUsersOrder(t *testing.T) {
	named := func(name string, position int) stack.Package {
		return stack.Package{Requirement: version.Requirement{Name: name}, Position: position}
	}
	declared := stack.Cell{Settings: &stack.Settings{
		Packages:     []stack.Package{named("a", 2), named("b", 1)},
		Dependencies: stack.Dependencies{Overrides: []stack.Package{named("ops", 0), named("six", 0)}},
		Extensions:   []stack.Extension{{Name: "ops"}},
	}}
	declared.Indexes = []stack.Index{{Name: "own"}, {Name: "more", Role: abi.ExtraIndex}}
	request := PackagesRequest(declared, nil, "3.11")

	expectList(t, "packages", request.Specs(), "b", "a")
	expectList(t, "overrides", request.Overrides, append(excludingOverrides("ops", "horovod"), "six")...)
	expectList(t, "indexes", request.Searched, lock.SearchedIndex{Name: "more", Role: abi.ExtraIndex})
}

func TestSourcesShareLayersAndTheProjectIsOnTop(t *testing.T) {
	r := New(buildWithSources(t))

	top := slices.DeleteFunc(slices.Clone(r.Image[slices.Index(r.Image, packagesLayer):]), IsBytecode)
	expectList(t, "top of the image", top,
		packagesLayer, sourcePackagesStep, "compiled-ops", condaScriptsStep, membersStep, projectStep, linkerCacheStep)
	expectList(t, "installed sources", stepNamed(t, r, sourcePackagesStep).Mounts,
		Mount{From: "wheel-of-pure", At: "/wheels/pure", Dir: wheelDir},
		Mount{From: "wheel-of-native", At: "/wheels/native", Dir: wheelDir})

	defined := map[Name]bool{}
	for _, l := range r.Layers {
		if defined[l.Name] {
			t.Errorf("the layer %s is there twice", l.Name)
		}
		defined[l.Name] = true
		isSourceInImage := func(pkg Package) bool { return isSource(pkg.File) && slices.Contains(r.Image, l.Name) }
		if slices.ContainsFunc(l.Packages, isSourceInImage) {
			t.Errorf("a source is unpacked into the image's layer %s", l.Name)
		}
	}
	for _, step := range r.Steps {
		for _, name := range step.Needs() {
			if !defined[name] {
				t.Errorf("%s reads %s before it is made", step.Name, name)
			}
		}
		defined[step.Name], defined[RootOf(step.Name)] = true, true
	}
}

func TestOnlyANativeSourceGetsACompiler(t *testing.T) {
	r := New(buildWithSources(t))
	for name, want := range map[Name]bool{"wheel-of-pure": false, "wheel-of-native": true} {
		root := stepNamed(t, r, name).Root
		if slices.Contains(root, toolchainLayer) != want || slices.Contains(root, frameworkLayer) {
			t.Errorf("the root of %s is %v", name, root)
		}
	}
}

// layersOffered returns the layers from which an extension's compile gets the packages that it requires.
func layersOffered(t *testing.T, r Recipe, extension Name) []Name {
	t.Helper()
	mounts := stepNamed(t, r, "compiled-"+extension).Mounts
	if len(mounts) != 1 || mounts[0].Dir == "" {
		t.Fatalf("the compile of %s is not cached by the content of its packages: %v", extension, mounts)
	}
	var layers []Name
	for _, mount := range stepNamed(t, r, mounts[0].From).Mounts {
		layers = append(layers, mount.From)
	}
	return layers
}

func TestAnExtensionsRootHasNoneOfTheUsersPackages(t *testing.T) {
	r := New(buildWithSources(t))
	offered := layersOffered(t, r, "ops")
	expectList(t, "layers", offered, packagesLayer, sourcePackagesStep)
	for _, name := range stepNamed(t, r, "compiled-ops").Root {
		if slices.Contains(offered, name) {
			t.Errorf("any change to %s would compile the extension again", name)
		}
	}
	expectList(t, "requirements", []string{string(stepNamed(t, r, "packages-for-ops").Scripts["requirements.json"])},
		`["six"]`)
}

func TestAnExtensionBlockGetsTheSourcesThatItRequires(t *testing.T) {
	build, inputs := buildWithSources(t)
	build.Extensions = append(build.Extensions, plan.Extension{Extension: stack.Extension{Name: "own"}})
	if mounts := stepNamed(t, New(build, inputs), "compiled-own").Mounts; mounts != nil {
		t.Errorf("it needs no package, and has the mounts %v", mounts)
	}

	inputs[lock.WheelsInput].Files[requiredGroup] = []lock.File{{Kind: lock.Sdist, Name: "docopt"}}
	r := New(build, inputs)
	expectList(t, "layers", layersOffered(t, r, "own"), sourcePackagesStep)
	expectList(t, "requirements", []string{string(stepNamed(t, r, "packages-for-own").Scripts["requirements.json"])},
		`["docopt"]`)
}

func TestEditingTheProjectRerunsOnlyItsStepsAndTheTests(t *testing.T) {
	build, inputs := buildWithSources(t)
	inert := Inert{Packages: []Name{projectStep}}
	before := New(build, inputs).Narrowed(inert)
	build.LocalPackages[1].Digest = "second"
	changed := changedSteps(before, New(build, inputs).Narrowed(inert))
	expectList(t, "steps", changed, "wheel-of-app", projectStep, packageChecksStep, ImportsStep)
}

func TestHorovodSeesOnlyTheSourcesThatTheFrameworkNeeds(t *testing.T) {
	build, inputs := buildWithSources(t)
	seesSources := func() bool {
		return slices.Contains(stepNamed(t, New(build, inputs), configureStep).Root, sourcePackagesStep)
	}
	if seesSources() {
		t.Error("Horovod would be compiled again for each of the user's sources")
	}
	wheels := inputs[lock.WheelsInput].Files
	wheels[FrameworkGroup] = append(wheels[FrameworkGroup], lock.File{Kind: lock.Sdist, Name: "psutil"})
	if !seesSources() {
		t.Error("Horovod's build lacks one of the framework's requirements")
	}
}

func TestAProjectThatIsAnExtensionIsBuiltOnce(t *testing.T) {
	build, inputs := buildWithSources(t)
	project := build.LocalPackages[1]
	build.Extensions = []plan.Extension{{
		Extension: stack.Extension{Name: "app", Required: true, Automatic: true, Dir: &project.Dir},
		Metadata:  extension.Metadata{Name: "app", Requires: []string{"member"}},
	}}
	r := New(build, inputs)

	expectList(t, "top of the image", r.Image[len(r.Image)-3:], membersStep, "compiled-app", linkerCacheStep)
	if r.hasStep("wheel-of-app") || !slices.Contains(layersOffered(t, r, "app"), membersStep) {
		t.Error("the project is built twice, or without the member that it requires")
	}
}

func TestOnAPinANativeSourceGetsThePinsNumPyAndCompiler(t *testing.T) {
	build, inputs := buildWithSources(t)
	build.Extensions = nil
	pinned := &abi.Image{Wheels: []string{"numpy==1.21.0"}}
	requests := Requests(build, pinned)
	expectList(t, "overrides", requests[SourceBuildInput("native")].Overrides, "numpy==1.21.0")

	inputs[lock.FromInput] = lock.Input{Image: pinned}
	step := stepNamed(t, New(build, inputs), "wheel-of-native")
	if step.Root[0] != baseLayer || !strings.Contains(string(step.Scripts[settingsFile]), `"on_pin":true`) {
		t.Errorf("its root is %v, and its settings are %s", step.Root, step.Scripts[settingsFile])
	}
}
