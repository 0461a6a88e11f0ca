package depfile

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/redact"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/textfile"
	"stackbuild/internal/base/version"
)

// A pylock is a lock in the format of PEP 751.
type pylock struct {
	LockVersion    string   `toml:"lock-version"`
	RequiresPython string   `toml:"requires-python"`
	DefaultGroups  []string `toml:"default-groups"`
	Packages       []lockedPackage
}

type lockedPackage struct {
	Name, Version, Marker, Index string
	VCS                          *struct {
		Type, URL, Path, Subdirectory string
		CommitID                      string `toml:"commit-id"`
	}
	Directory, Archive, Sdist *lockedFile
	Wheels                    []lockedFile
}

type lockedFile struct {
	URL, Path, Subdirectory string
	Hashes                  struct{ SHA256 string }
}

// readPylockAsRequirements requires every package of a lock.
func (r *Reader) readPylockAsRequirements(path string) error {
	pins, err := r.readPylock(path, Selection{})
	r.Requirements = append(r.Requirements, pins...)
	return err
}

// readPylockAsConstraints holds a project's packages to the versions of a lock.
func (r *Reader) readPylockAsConstraints(path string, wanted Selection) error {
	pins, err := r.readPylock(path, wanted)
	if err != nil {
		return err
	}
	r.remarkOnUnlocked(path, pins)
	r.constrainTo(pins)
	return nil
}

func (r *Reader) readPylock(path string, wanted Selection) ([]Requirement, error) {
	var lock pylock
	file, err := readTOML(path, &lock)
	if err != nil {
		return nil, err
	}
	if version.Major(lock.LockVersion) != 1 {
		return nil, &Problem{At: file.at("lock-version"), Subject: "lock", Err: errors.New(
			`only a lock with lock-version = "1.0" can be read; export it again`)}
	}
	r.addRequiresPython(lock.RequiresPython, file.at("requires-python"))
	return r.pinsOf(lock, filepath.Dir(path), wanted, func(i int) Place { return file.at("packages", i) }), nil
}

// ApplyExport holds the packages to the versions of a uv.lock, given the pylock.toml that uv made of it.
func (f *Found) ApplyExport(uvLock UVLock, exported []byte) error {
	var lock pylock
	if _, err := decodeTOML(pylockName, textfile.Plain(exported), &lock); err != nil {
		return fmt.Errorf("cannot read what uv exported from %s: %w", uvLock.Path, err)
	}

	lines := linesOfPackages(uvLock.Path)
	pins := f.pinsOf(lock, uvLock.Dir, Selection{Extras: uvLock.Extras, Groups: uvLock.Groups}, func(i int) Place {
		return Place{File: uvLock.Path, Line: max(1, lines[lock.Packages[i].Name])}
	})
	f.remarkOnUnlocked(uvLock.Path, pins)
	f.requireAllIfOverridden(pins)
	f.constrainTo(pins)
	return nil
}

// remarkOnUnlocked reports the dependencies of a lock's own projects that it lacks, as it does once it is stale.
func (f *Found) remarkOnUnlocked(lock string, pins []Requirement) {
	for _, r := range f.Requirements {
		relative, err := filepath.Rel(absolute(filepath.Dir(lock)), absolute(r.At.File))
		isProjects := err == nil && filepath.IsLocal(relative) && filepath.Base(relative) == pyprojectName
		isNamed := func(other Requirement) bool { return other.Name == r.Name }
		// A marker or an override may be why the lock does without it.
		isNeeded := r.Marker == "" && !r.IsDirectory() && !slices.ContainsFunc(f.Overrides, isNamed)
		if isProjects && isNeeded && !slices.ContainsFunc(pins, isNamed) {
			f.Remark(abi.Warning, r.At,
				fmt.Sprintf("%s has no %s, so any release may be taken", filepath.Base(lock), r.Name),
				"bring the lock up to date, as `uv lock` does")
		}
	}
}

// requireAllIfOverridden requires every pin if one on a URL is needed only by another package. Its override drops
// the extras that this package asks for, and what those bring would be lost. An export has only what is needed.
func (f *Found) requireAllIfOverridden(pins []Requirement) {
	isRequired := func(pin Requirement) bool {
		return slices.ContainsFunc(f.Requirements, func(r Requirement) bool { return r.Name == pin.Name })
	}
	indirect := slices.DeleteFunc(slices.Clone(pins), func(pin Requirement) bool {
		return pin.IsDirectory() || isRequired(pin)
	})
	if !slices.ContainsFunc(indirect, Requirement.IsDirect) {
		return
	}
	for _, pin := range indirect {
		named := version.Requirement{Name: pin.Name, Marker: pin.Marker}
		f.Requirements = append(f.Requirements, Requirement{Requirement: named, At: pin.At})
	}
}

// linesOfPackages finds the packages in a uv.lock, which uv always writes in the same way.
func linesOfPackages(path string) map[string]int {
	source, _ := ReadText(path) // The lines only make messages more exact.
	lines := map[string]int{}
	number := 0
	for line := range strings.Lines(string(source)) {
		number++
		if name, found := strings.CutPrefix(line, `name = "`); found {
			lines[strings.TrimRight(name, "\" \n")] = number
		}
	}
	return lines
}

// pinsOf returns a requirement for each package of a lock that an image may need, and assigns it to its index.
// Its paths are relative to dir.
func (f *Found) pinsOf(lock pylock, dir string, wanted Selection, placeOf func(position int) Place) []Requirement {
	groups := slices.Clone(wanted.Groups)
	for _, group := range lock.DefaultGroups {
		groups = append(groups, version.PackageName(group))
	}
	env := version.LinuxEnvironment(platform.Default.Arch)
	env.Sets = map[string][]string{"extras": wanted.Extras, "dependency_groups": groups}

	var pins []Requirement
	for i, locked := range lock.Packages {
		marker, mayApply := version.ReduceMarker(locked.Marker, env)
		if !mayApply {
			continue
		}
		locked.Marker = marker
		at := placeOf(i)
		pin, err := f.pinOf(locked, dir, at)
		if err != nil {
			f.Fail(at, "package", err)
			continue
		}
		pins = append(pins, pin)
	}
	return pins
}

// pinOf converts one package of a lock.
func (f *Found) pinOf(locked lockedPackage, dir string, at Place) (Requirement, error) {
	text := locked.Name
	if locked.Version != "" {
		text += "==" + locked.Version
	}
	if locked.Marker != "" {
		text += "; " + locked.Marker
	}
	named, err := version.ParseRequirement(text)
	if err != nil {
		return Requirement{}, err
	}

	pin := Requirement{Requirement: named, At: at}
	if vcs := locked.VCS; vcs != nil {
		if vcs.Type != "git" {
			return Requirement{}, errors.New(
				"only git repositories can be fetched; check this one out, and lock its path")
		}
		pin.Range = ""
		pin.Subdirectory = vcs.Subdirectory
		err = pin.setURL(gitURL(cmp.Or(vcs.URL, FileURL(ResolvePath(dir, vcs.Path))), vcs.CommitID))
		return pin, err
	}
	if file := cmp.Or(locked.Directory, locked.Archive, locked.onlyFileWithoutIndex()); file != nil {
		err = pin.setLockedFile(*file, dir)
		return pin, err
	}

	for _, file := range locked.files() {
		if err := pin.addLockedHash(file); err != nil {
			return Requirement{}, err
		}
	}
	known := f.findIndex(locked.Index)
	isSearched := known >= 0 && f.Indexes[known].Role != abi.ExplicitIndex
	if locked.Index == "" || isSearched || known < 0 && locked.isPublic() {
		return pin, nil
	}
	return pin, f.addIndex(Index{URL: locked.Index, Packages: []string{pin.Name}, At: at}, dir)
}

func (r *Requirement) addLockedHash(file lockedFile) error {
	if file.Hashes.SHA256 == "" {
		return nil
	}
	return r.addHash(file.Hashes.SHA256)
}

func (r *Requirement) setLockedFile(file lockedFile, dir string) error {
	r.Range = ""
	r.Subdirectory = file.Subdirectory
	if file.Path != "" {
		r.Path = ResolvePath(dir, file.Path)
	} else if _, err := r.setLocation(file.URL); err != nil {
		return err
	}
	return r.addLockedHash(file)
}

func (p lockedPackage) files() []lockedFile {
	if p.Sdist == nil {
		return p.Wheels
	}
	return append(slices.Clip(p.Wheels), *p.Sdist)
}

// publicLayout is how the public index and its mirrors name a file: by a hash of its content.
var publicLayout = regexp.MustCompile(`/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/`)

// isPublic reports whether the package was locked from the public index. It is then left to the machine's own
// indexes, which may be a mirror and all that can be reached. The hashes ensure the same files.
func (p lockedPackage) isPublic() bool {
	return slices.ContainsFunc(p.files(), func(file lockedFile) bool { return publicLayout.MatchString(file.URL) })
}

// onlyFileWithoutIndex returns the file of a package that names no index and leaves no choice, or nil.
func (p lockedPackage) onlyFileWithoutIndex() *lockedFile {
	if p.Index != "" || p.isPublic() {
		return nil
	}
	fitting := slices.DeleteFunc(slices.Clone(p.Wheels), func(file lockedFile) bool {
		wheel, _ := version.ParseWheelName(Requirement{URL: file.URL, Path: file.Path}.FileName())
		return !wheel.ForCPython3 || !platform.Default.AcceptsWheelTag(wheel.PlatformTag)
	})
	switch len(fitting) {
	case 0:
		return p.Sdist
	case 1:
		return &fitting[0]
	}
	return nil
}

// constrainTo holds the requirements to the pins of a lock. A pin on a URL must be an override, because the
// package that requires it may name a branch, which the resolver would take for another source.
func (f *Found) constrainTo(pins []Requirement) {
	for _, pin := range pins {
		if pin.IsDirectory() {
			continue
		}
		if !pin.IsDirect() {
			f.Constraints = append(f.Constraints, pin)
			continue
		}

		var extras []string
		for i, required := range f.Requirements {
			if required.Name != pin.Name {
				continue
			}
			extras = append(extras, SplitExtras(required.Extras)...)
			if required.IsGit() && pin.IsGit() {
				pin.URL = atCommit(required.URL, pin.URL)
				f.Requirements[i].URL = pin.URL
			} else if redact.StoredURL(required.URL) == redact.StoredURL(pin.URL) {
				pin.URL = required.URL
				f.Requirements[i].Hashes = set.Sorted(pin.Hashes)
			}
		}
		pin.Extras = JoinExtras(extras)
		isReplaced := func(other Requirement) bool { return other.Name == pin.Name && other.At.File != pin.At.File }
		f.Constraints = slices.DeleteFunc(f.Constraints, isReplaced)
		f.Overrides = append(slices.DeleteFunc(f.Overrides, isReplaced), pin)
	}
}

// revisionPattern captures a git URL up to the @ in its path, and the rest.
var revisionPattern = regexp.MustCompile(`^([^/]*//[^/]*/[^@]*)(@.*)?$`)

// atCommit returns the locked URL, with the required one's credentials if both name the same repository.
func atCommit(required, locked string) string {
	repository := revisionPattern.ReplaceAllString(required, "$1")
	plain := func(address string) string {
		return strings.TrimSuffix(redact.StoredURL(revisionPattern.ReplaceAllString(address, "$1")), ".git")
	}
	if plain(required) != plain(locked) {
		return locked
	}
	return repository + revisionPattern.ReplaceAllString(locked, "$2")
}
