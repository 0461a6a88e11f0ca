package build

import (
	"slices"
	"strings"

	"stackbuild/internal/base/version"
	"stackbuild/internal/recipe"
)

// An offer describes plain packages that a test can get on request: one wheel, or all that one step installed.
type offer struct {
	Packages, Modules []string
	// Hash is that of the wheel, or of the step's output.
	Hash string
}

// answers reports whether a line of a [recipe.RequestLog] asks for the offer.
func (o offer) answers(request string) bool {
	kind, name, _ := strings.Cut(request, " ")
	switch kind {
	case "module":
		return slices.Contains(o.Modules, name)
	case "distribution":
		isNamed := func(pkg string) bool { return version.PackageName(pkg) == version.PackageName(name) }
		return slices.ContainsFunc(o.Packages, isNamed)
	default:
		return true
	}
}

// offersIn returns the offers of a layer of the image. It returns none unless all of the layer is plain packages.
func (b *buildState) offersIn(name recipe.Name) []offer {
	if !recipe.IsPlainLayer(name) {
		return b.results[name].Offers
	}
	spec, _ := b.wholeRecipe.Layer(name)
	var offers []offer
	for _, pkg := range spec.Packages {
		wheel := pkg.File
		offers = append(offers, offer{Packages: []string{wheel.Name}, Modules: b.plain[wheel.SHA256], Hash: wheel.SHA256})
	}
	return offers
}

// answer returns the hashes of the offers that a step gets for a line of its [recipe.RequestLog], as one string.
func (b *buildState) answer(step recipe.Step, request string) string {
	var hashes []string
	for _, name := range step.OnRequest {
		for _, offered := range b.offersIn(name) {
			if offered.answers(request) {
				hashes = append(hashes, offered.Hash)
			}
		}
	}
	return strings.Join(hashes, " ")
}
