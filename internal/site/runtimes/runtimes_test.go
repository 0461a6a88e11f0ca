package runtimes

import (
	"slices"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/image/oci"
)

func TestTheTableHasEveryValidName(t *testing.T) {
	var names []string
	for _, runtime := range All() {
		names = append(names, runtime.Name)
	}
	slices.Sort(names)

	want := slices.Sorted(slices.Values(abi.Runtimes))
	if !slices.Equal(names, want) {
		t.Errorf("the table has %q, and a site file accepts %q", names, want)
	}
}

func TestEveryEntryIsComplete(t *testing.T) {
	for _, runtime := range All() {
		t.Run(runtime.Name, func(t *testing.T) {
			if runtime.ImageName == nil || runtime.Command == nil || runtime.SrunArgs == nil {
				t.Fatal("ImageName, Command and SrunArgs are all required")
			}
			if runtime.ProvidedBy != "" && !slices.Contains(abi.Runtimes, runtime.ProvidedBy) {
				t.Errorf("ProvidedBy is %q, which is not a runtime", runtime.ProvidedBy)
			}
			if runtime.KeepsOwnImages == (runtime.InstallForm != "") {
				t.Fatal("exactly one of InstallForm and KeepsOwnImages must be set")
			}
			if runtime.KeepsOwnImages {
				return
			}

			installed := oci.Reference{Form: runtime.InstallForm, Location: "/images/a"}
			name, advice := runtime.ImageName(installed)
			if name != installed.Location || advice != "" {
				t.Errorf("it cannot run the file that is installed for it: got %q, %q", name, advice)
			}
		})
	}
}

func TestTheTableSaysWhichHooksACommandUses(t *testing.T) {
	for _, runtime := range All() {
		plain := runtime.SrunArgs(Container{})
		usesMPIHook := !slices.Equal(runtime.SrunArgs(Container{NeedsMPIHook: true}), plain)
		if usesMPIHook != runtime.HasMPIHook(abi.MPICH) {
			t.Errorf("%s: its command and HasMPIHook disagree", runtime.Name)
		}
		usesNCCLHook := !slices.Equal(runtime.SrunArgs(Container{NeedsNCCLHook: true}), plain)
		if usesNCCLHook != (abi.Site{Runtime: runtime.Name}).HasNCCLHook() {
			t.Errorf("%s: its command and HasNCCLHook disagree", runtime.Name)
		}
	}
}

func TestAnUnknownRuntimeGetsNoDefault(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("an unknown runtime got an entry")
		}
	}()
	Of(abi.Site{Runtime: "unknown"})
}
