package resolve

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
)

// A solution holds the packages that uv has chosen, including the placeholders.
type solution []solvedPackage

// A solvedPackage is the part that we read of a package in uv's output, which is a PEP 751 lock.
type solvedPackage struct {
	Name    string
	Version string
	// Wheels lists every wheel of the release that fits the Python and the platform, the best first.
	Wheels []solvedFile
	Sdist  *solvedFile

	// wasTooNew is set if every file of the release was uploaded after the cutoff.
	wasTooNew bool
}

type solvedFile struct {
	Name     string
	URL      string
	Path     string
	Size     int64
	Uploaded time.Time `toml:"upload-time"`
	Hashes   struct{ SHA256 string }
}

// readPylock reads uv's output, and leaves out the files that are newer than a cutoff.
func readPylock(text []byte, cutoff time.Time) (solution, error) {
	var pylock struct{ Packages solution }
	if err := toml.Unmarshal(text, &pylock); err != nil {
		return nil, fmt.Errorf("read uv's output: %w", err)
	}

	isLate := func(file solvedFile) bool { return isTooNew(file.Uploaded, cutoff) }
	for i := range pylock.Packages {
		pkg := &pylock.Packages[i]
		hadFiles := len(pkg.files()) > 0
		pkg.Wheels = slices.DeleteFunc(pkg.Wheels, isLate)
		if pkg.Sdist != nil && isLate(*pkg.Sdist) {
			pkg.Sdist = nil
		}
		pkg.wasTooNew = hadFiles && len(pkg.files()) == 0

		// The file name breaks a tie, so that the result is repeatable.
		slices.SortFunc(pkg.Wheels, func(a, b solvedFile) int {
			return cmp.Or(
				cmp.Compare(specificity(b.fileName()), specificity(a.fileName())),
				strings.Compare(b.fileName(), a.fileName()),
			)
		})
	}
	return pylock.Packages, nil
}

// find returns the zero package if the solution has none of that name.
func (s solution) find(name string) solvedPackage {
	for _, pkg := range s {
		if pkg.Name == name {
			return pkg
		}
	}
	return solvedPackage{}
}

func (s solution) has(name string) bool {
	return s.find(name).Name != ""
}

// files returns the files that fit, the best first.
func (p solvedPackage) files() []solvedFile {
	if p.Sdist == nil {
		return p.Wheels
	}
	return append(slices.Clone(p.Wheels), *p.Sdist)
}

func (p solvedPackage) hasFile(fileName string) bool {
	return slices.ContainsFunc(p.files(), func(file solvedFile) bool { return file.fileName() == fileName })
}

// isSource reports whether the package comes from an index, and has no wheel that fits.
func (p solvedPackage) isSource() bool {
	return len(p.Wheels) == 0 && p.Sdist != nil
}

func (p solvedPackage) isUndated() bool {
	files := p.files()
	return len(files) > 0 && files[0].Uploaded.IsZero()
}

// fileName returns the file's name, which PEP 751 allows to be left out if its path or URL ends with it.
func (f solvedFile) fileName() string {
	if name := cmp.Or(f.Name, f.Path); name != "" {
		return path.Base(name)
	}
	location, err := url.Parse(f.URL)
	if err != nil {
		return ""
	}
	return path.Base(location.Path)
}

// specificity ranks wheels as pip does. From the highest: one for this very Python, one for the stable ABI,
// one for the platform, and a pure one.
func specificity(fileName string) int {
	switch {
	case strings.HasSuffix(fileName, "-any.whl"):
		return 0
	case strings.Contains(fileName, "-none-"):
		return 1
	case strings.Contains(fileName, "-abi3-"):
		return 2
	}
	return 3
}
