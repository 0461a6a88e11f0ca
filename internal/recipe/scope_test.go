package recipe

import (
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/lock"
)

// narrowedWith returns the recipe of a stack with a copy, a test and some wheels. All is inert but the wheel "native".
func narrowedWith(t *testing.T, copyHash string, wheels ...string) Recipe {
	t.Helper()
	build := planStack(t, `stack "s" {
		framework = "torch==2.7.1"
		copy "." { to = "/app" }
		test "own" { command = "true" }
	}`)
	build.CopyDigests = []string{copyHash}

	inputs := lock.Cell{}
	for name, request := range Requests(build, nil) {
		files := map[string][]lock.File{}
		for _, group := range request.Groups {
			files[group.Name] = []lock.File{{Kind: request.Kind, Name: group.Name, SHA256: shortHash(group.Specs)}}
		}
		inputs[name] = lock.Input{Request: request, Files: files}
	}
	for _, name := range wheels {
		wheel := lock.File{Kind: lock.Wheel, Name: name, SHA256: name, URL: "file:" + name}
		inputs[lock.WheelsInput].Files[PackagesGroup] = append(inputs[lock.WheelsInput].Files[PackagesGroup], wheel)
	}

	r := New(build, inputs).SplittingPackages(func(wheel lock.File) bool { return wheel.Name != "native" })
	inert := slices.DeleteFunc(slices.Clone(r.Image), func(name Name) bool { return !IsPlainLayer(name) })
	return r.Narrowed(Inert{Packages: inert, Copies: []Name{copyLayerName(0)}})
}

func TestEditingAnInertCopyRerunsOnlyTheStacksOwnTests(t *testing.T) {
	changed := changedSteps(narrowedWith(t, "first", "six"), narrowedWith(t, "second", "six"))
	expectList(t, "steps", changed, UserTestStep("own"))
}

func TestAddingAPlainWheelRerunsOnlyItsBytecodeAndTheTestsOfPackages(t *testing.T) {
	for _, before := range [][]string{nil, {"native", "six", "idna", "rich"}} {
		changed := changedSteps(narrowedWith(t, "", before...), narrowedWith(t, "", append(before, "humanize")...))
		if len(changed) == 0 || !IsPlainLayer(sourceOfBytecode(changed[0])) {
			t.Fatalf("the changed steps are %v", changed)
		}
		expectList(t, "steps", changed[1:], ImportsStep, UserTestStep("own"))
	}
}

func TestAddingAnyOtherWheelRerunsTheSelfTest(t *testing.T) {
	changed := changedSteps(narrowedWith(t, "", "six"), narrowedWith(t, "", "six", "native"))
	if !slices.Contains(changed, selfTestStep) || !slices.Contains(changed, linkerCacheStep) {
		t.Errorf("the changed steps are %v", changed)
	}
}

func TestEachTestSaysWhatItLacksOfTheImage(t *testing.T) {
	r := narrowedWith(t, "", "native", "six", "idna", "rich")
	for _, step := range r.TestSteps() {
		accounted := slices.Concat(step.Root, step.Additions, step.Without, step.OnRequest)
		for _, name := range r.Image {
			if !slices.Contains(accounted, name) && !slices.Contains(step.OnRequest, sourceOfBytecode(name)) {
				t.Errorf("%s lacks %s, and does not say so", step.Name, name)
			}
		}
		if strings.HasPrefix(string(step.Name), userTestPrefix) && len(step.Without)+len(step.OnRequest) > 0 {
			t.Errorf("%s does not see the whole image", step.Name)
		}
	}
}
