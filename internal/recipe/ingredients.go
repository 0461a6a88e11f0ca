package recipe

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/base/environ"
	"stackbuild/internal/base/set"
)

// maxChangesShown is how many changed ingredients [Ingredients.Since] names.
const maxChangesShown = 4

// Ingredients hold a hash of each input of a layer or step, keyed by a description for people.
// Comparing them with those of the last build explains a cache miss.
type Ingredients map[string]string

// Ingredients returns the ingredients of each layer and step.
func (r Recipe) Ingredients() map[Name]Ingredients {
	all := map[Name]Ingredients{}
	for _, l := range r.Layers {
		all[l.Name] = layerIngredients(l)
	}
	for _, step := range r.Steps {
		ingredients := stepIngredients(step, all)
		all[step.Name] = ingredients
		all[RootOf(step.Name)] = ingredients
	}
	return all
}

func layerIngredients(l Layer) Ingredients {
	withoutPackages := l
	withoutPackages.Packages = nil
	withoutPackages.salt = ""

	ingredients := Ingredients{"its files": withoutPackages.Key()}
	for _, pkg := range l.Packages {
		ingredients[pkg.File.Name] = pkg.File.SHA256
		ingredients["the Python release"] = pkg.Target.Python
	}
	return ingredients
}

// stepIngredients returns those of a step. earlier holds the ingredients of the layers and steps before it.
func stepIngredients(step Step, earlier map[Name]Ingredients) Ingredients {
	ingredients := Ingredients{"its command": shortHash(step.Command)}
	for _, name := range step.Needs() {
		if needed, found := earlier[name]; found {
			ingredients[string(name)] = shortHash(needed)
		}
	}
	for name, content := range step.Scripts {
		ingredients[name] = shortHash(string(content))
	}
	for name, value := range environ.Parse(step.Env) {
		ingredients["$"+name] = shortHash(value)
	}
	return ingredients
}

// shortHash hashes the printed form of a value. That is stable for maps too, which print in the order of their keys.
func shortHash(value any) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, value)))
}

// ChangesSince describes how the ingredients differ from those of an earlier build, or returns "" if they do not.
func (i Ingredients) ChangesSince(earlier Ingredients) string {
	names := set.Sorted(slices.Collect(maps.Keys(i)), slices.Collect(maps.Keys(earlier)))

	var changes []string
	for _, name := range names {
		now, has := i[name]
		before, had := earlier[name]
		switch {
		case !had:
			changes = append(changes, name+" added")
		case !has:
			changes = append(changes, name+" removed")
		case now != before:
			changes = append(changes, name+" changed")
		}
	}
	if hidden := len(changes) - maxChangesShown; hidden > 0 {
		changes = append(changes[:maxChangesShown], fmt.Sprint(hidden, " more"))
	}
	return strings.Join(changes, ", ")
}
