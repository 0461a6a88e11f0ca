package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// An Edit is one change to a stack block.
type Edit struct {
	// Attribute is written as "toolchain" or "cuda.nvcc".
	Attribute string `json:"attribute"`
	// Set is its new value, and Drop an entry to take out of its list. With neither, the attribute is removed.
	Set  string `json:"set,omitempty"`
	Drop string `json:"drop,omitempty"`
	// File is set if the entry to drop is in a requirements file, and not in the attribute.
	File string `json:"file,omitempty"`
}

// The attributes that edits touch, beside the axes.
const (
	editNVCC          = "cuda.nvcc"
	editToolkit       = "cuda.toolkit"
	editArchitectures = "cuda.architectures"
	editStringABI     = "cxx11_abi"
	editPackages      = "packages"
	editSites         = "sites"
)

func (e Edit) String() string {
	block, inner, nested := strings.Cut(e.Attribute, ".")
	switch {
	case e.Drop != "":
		return fmt.Sprintf("remove %q from %s", e.Drop, cmp.Or(e.File, e.Attribute))
	case e.Set == "":
		return "remove " + e.Attribute
	case nested:
		return fmt.Sprintf("set %s { %s = %q }", block, inner, e.Set)
	}
	return "set " + e.Attribute + ` = "` + e.Set + `"`
}

func (s *search) apply(w wish, edits ...Edit) wish {
	for _, edit := range edits {
		switch edit.Attribute {
		case string(stack.Framework):
			w.framework = edit.Set
		case string(stack.Toolchain):
			w.toolchain = edit.Set
		case string(stack.MPI):
			w.mpi = edit.Set
		case string(stack.NCCL):
			w.nccl = edit.Set
		case string(stack.Python):
			w.python = edit.Set
		case string(stack.Horovod):
			w.horovod = edit.Set
		case editNVCC:
			w.nvcc = edit.Set
		default:
			w.settings = s.editSettings(w.settings, edit)
		}
	}
	return w
}

type settingsEdit struct {
	settings *stack.Settings
	edit     Edit
}

// editSettings returns the same pointer for the same edit, as questions are compared by it.
func (s *search) editSettings(settings *stack.Settings, edit Edit) *stack.Settings {
	key := settingsEdit{settings, edit}
	if s.edited[key] != nil {
		return s.edited[key]
	}
	edited := *settings
	switch edit.Attribute {
	case editToolkit:
		edited.Toolkit = stack.Toolkit{}
	case editArchitectures:
		edited.Architectures = nil
	case editStringABI:
		edited.StringABI = abi.UnknownStringABI
	case editPackages:
		edited.Packages = slices.DeleteFunc(slices.Clone(edited.Packages), func(pkg stack.Package) bool { return pkg.String() == edit.Drop })
	case editSites:
		edited.Sites = slices.DeleteFunc(slices.Clone(edited.Sites), func(site abi.Site) bool { return edit.Drop == "" || site.Name == edit.Drop })
	}
	s.edited[key] = &edited
	return &edited
}

// withAlternative lists the rules whose own advice is another way out than editing the stack.
var withAlternative = []string{rules.SiteDriver.ID, rules.SiteCPU.ID, rules.SitePMI.ID, rules.SiteWi4MPI.ID, rules.NVCCUnavailable.ID, rules.ToolchainUnavailable.ID}

// suggest gives every error the whole of the cure, so that none is followed in vain.
func suggest(findings []abi.Finding, edits []Edit) {
	if len(edits) == 0 {
		return
	}
	cure := edits[0].String()
	for _, edit := range edits[1:] {
		cure += " and " + edit.String()
	}
	for i, finding := range findings {
		switch {
		case finding.Severity != abi.Error:
		case slices.Contains(withAlternative, finding.Rule):
			findings[i].Fix = cure + "; or " + finding.Fix
		default:
			findings[i].Fix = cure
		}
	}
}
