package depfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/version"
)

// A uvSource is an entry of tool.uv.sources.
type uvSource struct {
	Index, Git, URL, Path string
	Workspace             bool
	Rev, Tag, Branch      string
	Subdirectory          string
	Package               *bool
	Marker, Extra, Group  string

	// owner is the project that declares it.
	owner *project
	at    Place
}

// sourcesOf returns the sources of a package. Those of the workspace's root hold for a member that has none.
func (w *walk) sourcesOf(p *project, name string) []uvSource {
	if w.settings.NoSources {
		return nil
	}
	for _, owner := range []*project{p, w.rootOf(p)} {
		key := keyFor(owner.uv().Sources, name)
		if key == "" {
			continue
		}
		sources, err := decodeSources(owner.uv().Sources[key])
		if err != nil {
			w.Fail(owner.file.at("tool", "uv", "sources", key), "source", errors.New(
				`write a table such as { index = "NAME" } or { path = "DIR" }, or a list of them`))
			return nil
		}
		for i := range sources {
			sources[i].owner = owner
			sources[i].at = owner.file.at("tool", "uv", "sources", key, i)
		}
		return sources
	}
	return nil
}

// decodeSources converts a table or a list of tables. JSON serves to fill the structs from go-toml's maps.
func decodeSources(value any) ([]uvSource, error) {
	if table, isOne := value.(map[string]any); isOne {
		value = []any{table}
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var sources []uvSource
	err = json.Unmarshal(encoded, &sources)
	return sources, err
}

// rootOf returns the root of a project's workspace. A directory that a path leads to may be in another.
func (w *walk) rootOf(p *project) *project {
	if root, known := w.roots[p]; known {
		return root
	}
	root, err := p.workspaceRoot()
	if err != nil {
		_ = w.keepProblem(err) // A file that cannot be read declares no workspace.
		root = p
	}
	if opened, isOpen := w.projects[absolute(root.dir)]; isOpen {
		root = opened
	}
	w.roots[p] = root
	return root
}

// applySources returns the requirements that take the place of one, once its sources have been applied.
func (w *walk) applySources(from part, requirement Requirement) []Requirement {
	var sourced []Requirement
	for _, source := range w.sourcesOf(from.project, requirement.Name) {
		condition, mayApply := w.ReduceMarker(source.Marker)
		isForOtherExtra := source.Extra != "" && version.PackageName(source.Extra) != from.extra
		isForOtherGroup := source.Group != "" && version.PackageName(source.Group) != from.group
		if !mayApply || isForOtherExtra || isForOtherGroup {
			continue
		}

		conditional := requirement
		conditional.Marker = version.JoinMarkers(requirement.Marker, condition)
		replacements, err := w.applySource(source, conditional)
		if err != nil && w.keepProblem(err) != nil {
			w.Fail(source.at, "source", err)
		}
		sourced = append(sourced, replacements...)
		if condition == "" {
			return sourced
		}
		if source.Index != "" {
			w.Remark(abi.Note, source.at,
				fmt.Sprintf("%s comes from the index %q whether or not %s", requirement.Name, source.Index, condition),
				"to take it from another, list it in the packages of an index block")
		}
	}
	return append(sourced, requirement)
}

// applySource returns what a requirement becomes by one source. That is nothing for a directory that is not a package.
func (w *walk) applySource(source uvSource, requirement Requirement) ([]Requirement, error) {
	if source.Index != "" {
		return []Requirement{requirement}, w.assignToIndex(source, requirement.Name)
	}

	direct := Requirement{Requirement: requirement.Requirement, Subdirectory: source.Subdirectory, At: requirement.At}
	direct.Range = ""
	var err error
	switch {
	case source.Git != "":
		err = direct.setURL(gitURL(source.Git, cmp.Or(source.Rev, source.Tag, source.Branch)))
	case source.URL != "":
		_, err = direct.setLocation(source.URL)
	case source.Path != "":
		direct.Path = ResolvePath(source.owner.dir, source.Path)
	case source.Workspace:
		direct.Path, err = w.memberDir(w.rootOf(source.owner), requirement.Name)
	default:
		err = errors.New("the source has no index, git, url, path or workspace = true; add one")
	}
	if err != nil {
		return nil, err
	}
	if direct.IsDirectory() {
		return w.addDirectory(direct, source.Package)
	}
	return []Requirement{direct}, nil
}

// gitURL writes a repository and an optional revision as pip does.
func gitURL(repository, revision string) string {
	address := "git+" + strings.TrimPrefix(repository, "git+")
	if revision == "" {
		return address
	}
	return address + "@" + revision
}

// addDirectory adds what a directory requires, and returns the requirement on it unless it is not a package.
func (w *walk) addDirectory(requirement Requirement, isPackage *bool) ([]Requirement, error) {
	if err := checkDirectory(requirement.Path); err != nil {
		return nil, err
	}
	p, err := w.open(requirement.Path)
	if err != nil {
		return nil, err
	}
	if name := p.name(); name != "" && name != requirement.Name {
		return nil, fmt.Errorf("%s holds %s, and not %s; correct the path or the name", p.dir, name, requirement.Name)
	}

	w.addProject(p, SplitExtras(requirement.Extras), requirement.Marker)
	if setting := cmp.Or(isPackage, p.uv().Package); setting != nil && !*setting && !p.isDynamic("dependencies") {
		return nil, nil
	}
	return []Requirement{requirement}, nil
}

func (w *walk) memberDir(root *project, name string) (string, error) {
	for _, dir := range append(root.memberDirs(), root.dir) {
		member, err := w.open(dir)
		if err != nil {
			return "", err
		}
		if member.name() == name {
			return dir, nil
		}
	}
	return "", fmt.Errorf(
		"no member of the workspace is named %s; add its directory to tool.uv.workspace.members in %s",
		name, root.file.path)
}

// addSourcesOfDynamic applies the sources of a project whose requirements are not known yet. Those that are URLs
// become constraints, which take effect only if the package is needed.
func (w *walk) addSourcesOfDynamic(from part) {
	p := from.project
	for _, name := range normalizedKeys(p.uv().Sources) {
		at := p.file.at("tool", "uv", "sources", keyFor(p.uv().Sources, name))
		possible := Requirement{Requirement: version.Requirement{Name: name}, At: at}
		for _, sourced := range w.applySources(from, possible) {
			if sourced.IsDirectory() {
				w.Requirements = append(w.Requirements, sourced)
			} else if sourced.IsDirect() {
				w.Constraints = append(w.Constraints, sourced)
			}
		}
	}
}
