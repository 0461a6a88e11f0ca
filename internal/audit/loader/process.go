package loader

import (
	"cmp"
	"maps"
	"slices"

	"stackbuild/internal/audit/elffile"
)

// A Process holds the objects that have been loaded so far.
type Process struct {
	// Mappings are in the order that they were loaded.
	Mappings []*Mapping

	system *System
	// program is nil in a process from [System.Empty].
	program *Mapping
	// global holds the objects whose symbols every later one sees.
	global []*Mapping
	byFile map[*elffile.Object]*Mapping
	// byName has each object under its soname and the names that it was asked for. The first to take a name keeps it.
	byName map[string]*Mapping
	// names lists the keys of byName in the order that they were added, so that Close can remove the latest.
	names []string
}

// Empty returns a process with no program.
func (s *System) Empty() *Process {
	return &Process{system: s, byName: map[string]*Mapping{}, byFile: map[*elffile.Object]*Mapping{}}
}

// Start loads a program, which must be usable, with its loader, the preloads and all that they need.
func (s *System) Start(program string) (*Process, Load) {
	p := s.Empty()
	// Unlike a library's, a program's $ORIGIN is the directory of its real path.
	p.program = p.add(s.root.Real(program), ByPath, nil)
	load := Load{Scope: []*Mapping{p.program}}

	if p.program.Interpreter != "" {
		if _, missing := p.find(p.program.Interpreter, p.program, nil); missing != nil {
			load.Missing = append(load.Missing, *missing)
		}
	}
	for _, name := range s.preloads {
		preload, missing := p.find(name, p.program, nil)
		if missing != nil {
			load.Missing = append(load.Missing, Missing{Name: name, Obstacle: missing.Obstacle})
		} else if !slices.Contains(load.Scope, preload) {
			preload.Route = ByPreload
			load.Scope = append(load.Scope, preload)
		}
	}

	load = p.loadDependencies(load, nil)
	load.New = slices.Clone(p.Mappings)
	p.global = load.Scope
	return p, load
}

// Clone returns a copy of the process, which can load more without changing the original.
func (p *Process) Clone() *Process {
	clone := *p
	clone.Mappings = slices.Clone(p.Mappings)
	clone.byFile = maps.Clone(p.byFile)
	clone.byName = maps.Clone(p.byName)
	clone.names = slices.Clone(p.names)
	return &clone
}

// A Supplier is asked for each library that the loader does not find.
// It returns the library's path if something else would have loaded it beforehand, and otherwise "".
type Supplier func(name string) string

// Open loads the usable library at a path, as dlopen does. Like ldd, it goes on when a library is missing.
// supplier may be nil.
func (p *Process) Open(library string, supplier Supplier) Load {
	loadedBefore := len(p.Mappings)
	load := Load{global: p.global, namesBefore: len(p.names)}
	load.Scope = []*Mapping{p.add(library, ByPath, nil)}

	load = p.loadDependencies(load, supplier)
	load.New = slices.Clone(p.Mappings[loadedBefore:])
	return load
}

// Close undoes the latest load, as a failing dlopen does.
func (p *Process) Close(latest Load) {
	for _, m := range latest.New {
		delete(p.byFile, m.Object)
	}
	p.Mappings = p.Mappings[:len(p.Mappings)-len(latest.New)]

	for _, name := range p.names[latest.namesBefore:] {
		delete(p.byName, name)
	}
	p.names = p.names[:latest.namesBefore]
}

// MakeGlobal lets everything that is loaded later see the symbols of a load, as RTLD_GLOBAL does.
func (p *Process) MakeGlobal(load Load) {
	p.global = slices.Concat(p.global, load.Scope)
}

// Global returns the objects whose symbols come before those of anything that is loaded later.
func (p *Process) Global() []*Mapping {
	return p.global
}

// Named returns the loaded library that a needed name would lead to, or nil.
func (p *Process) Named(name string) *Mapping {
	return p.byName[name]
}

// Locate returns the path of the library that the program would get for a name, or "". It loads nothing.
func (p *Process) Locate(name string) string {
	user := p.program
	if user == nil {
		user = &Mapping{Object: &elffile.Object{}}
	}
	library, _ := p.Clone().find(name, user, nil)
	if library == nil {
		return ""
	}
	return library.Path
}

// LocateAtStart is like Locate, but for the time before the process has loaded any library.
func (p *Process) LocateAtStart(name string) string {
	started := p.system.Empty()
	started.program = p.program
	return started.Locate(name)
}

// loadDependencies loads everything that the objects in a load's scope need, and returns the extended load.
func (p *Process) loadDependencies(load Load, supplier Supplier) Load {
	inScope := map[*Mapping]bool{}
	for _, m := range load.Scope {
		inScope[m] = true
	}

	// The scope grows as it is walked, which makes the order breadth first.
	for i := 0; i < len(load.Scope); i++ {
		user := load.Scope[i]
		if user.needs == nil {
			load.Missing = append(load.Missing, p.findNeeds(user, supplier)...)
		}
		for _, name := range user.Needed {
			if library := user.needs[name]; library != nil && !inScope[library] {
				inScope[library] = true
				load.Scope = append(load.Scope, library)
			}
		}
	}
	return load
}

// findNeeds loads the libraries that a new object names, and returns those that are missing.
func (p *Process) findNeeds(user *Mapping, supplier Supplier) []Missing {
	var allMissing []Missing
	user.needs = map[string]*Mapping{}
	for _, name := range user.Needed {
		library, missing := p.find(name, user, supplier)
		user.needs[name] = library
		if missing != nil {
			allMissing = append(allMissing, *missing)
		}
	}
	return allMissing
}

// find returns the library that a name leads to, and loads it if need be. Exactly one result is nil.
func (p *Process) find(name string, user *Mapping, supplier Supplier) (*Mapping, *Missing) {
	if loaded := p.byName[name]; loaded != nil {
		return loaded, nil
	}

	root := p.system.root
	missing := &Missing{Name: name, By: user}
	for candidate, route := range p.candidates(name, user) {
		if !root.IsFile(candidate) {
			continue
		}
		object := root.Object(candidate)
		if object.Usable() && object.Shared {
			library := p.add(candidate, route, user)
			if route != ByPath {
				p.addName(name, library)
			}
			return library, nil
		}
		// The loader skips a library for another machine. Any other file ends the search.
		if object == nil || object.Foreign == "" {
			missing.Obstacle = candidate
			return nil, missing
		}
		missing.Obstacle = cmp.Or(missing.Obstacle, candidate)
	}

	if supplier == nil {
		return nil, missing
	}
	supplied := supplier(name)
	if supplied == "" {
		return nil, missing
	}
	p.addName(name, p.add(supplied, ByPackage, nil))
	return p.byName[name], nil
}

// add maps the file at a path into the process, unless it is there already.
func (p *Process) add(file string, route Route, parent *Mapping) *Mapping {
	object := p.system.root.Object(file)
	if loaded := p.byFile[object]; loaded != nil {
		return loaded
	}

	m := &Mapping{Object: object, Path: file, Real: p.system.root.Real(file), Route: route, Parent: parent}
	p.Mappings = append(p.Mappings, m)
	p.byFile[object] = m
	p.addName(m.Soname, m)
	return m
}

func (p *Process) addName(name string, m *Mapping) {
	if name == "" || p.byName[name] != nil {
		return
	}
	p.byName[name] = m
	p.names = append(p.names, name)
}
