package scaffold

import (
	"slices"

	"stackbuild/internal/audit/inventory"
	"stackbuild/internal/lock"
)

// markLocalPackages marks those packages of an image that, by the image's lock, came from no default index.
// stackbuild leaves no direct_url.json, and an index may well have another package of the same name.
func markLocalPackages(environment *inventory.Environment, locked lock.Lock) {
	if len(locked) == 0 {
		return
	}

	var fromIndex, local []string
	for _, cell := range locked {
		for _, input := range cell {
			for _, pkg := range input.Request.Local {
				local = append(local, pkg.Name)
			}
			for _, file := range input.All() {
				if file.URL != "" || file.From != "" {
					local = append(local, file.Name)
				} else {
					fromIndex = append(fromIndex, file.Name)
				}
			}
		}
	}

	for _, pkg := range environment.Packages {
		// A lock has nothing of an extension whose source is a directory.
		isUnlockedExtension := pkg.Build != nil && !slices.Contains(fromIndex, pkg.Name)
		pkg.Local = pkg.Local || isUnlockedExtension || slices.Contains(local, pkg.Name)
	}
}
