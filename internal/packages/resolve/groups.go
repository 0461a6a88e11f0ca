package resolve

import (
	"cmp"
	"context"
	"slices"

	"stackbuild/internal/lock"
)

// The groups of a request for wheels that have rules of their own.
const (
	frameworkGroup = "framework"
	packagesGroup  = "packages"
)

// withLocalSpecs returns a request whose last group also asks for each local package that no group names.
func withLocalSpecs(request lock.Request) lock.Request {
	request.Groups = slices.Clone(request.Groups)
	if len(request.Groups) == 0 {
		request.Groups = []lock.Group{{Name: packagesGroup}}
	}
	last := &request.Groups[len(request.Groups)-1]
	for _, local := range request.Local {
		if !request.Names(local.Name) {
			last.Specs = append(slices.Clip(last.Specs), local.Name)
		}
	}
	return request
}

// groupFiles puts each file of a solution in the first group that needs it.
//
// uv's list of what requires what does not say through which extra. By that list, a user's fsspec[http] would put
// aiohttp in the framework's layer. So each earlier group is resolved within the solution, from uv's cache.
func (s *wheelSolver) groupFiles(ctx context.Context, files []lock.File) (map[string][]lock.File, error) {
	groupOf := map[string]string{}
	for _, group := range s.earlierGroups() {
		job := s.newJob()
		job.specs = group.Specs
		job.withoutDependencies = group.Alone
		job.pins = files
		needed, err := fromCache(ctx, job, s.settle)
		if err != nil {
			return nil, err
		}
		for _, pkg := range needed {
			groupOf[pkg.Name] = cmp.Or(groupOf[pkg.Name], group.Name)
		}
	}

	groups := map[string][]lock.File{}
	for _, file := range files {
		name := cmp.Or(groupOf[file.Name], s.lastGroup().Name)
		groups[name] = append(groups[name], file)
	}
	return groups, nil
}

func (s *wheelSolver) lastGroup() lock.Group {
	return s.request.Groups[len(s.request.Groups)-1]
}

func (s *wheelSolver) earlierGroups() []lock.Group {
	return s.request.Groups[:len(s.request.Groups)-1]
}

func (s *wheelSolver) allowsSources() bool {
	return s.takesSources(s.request)
}

// takesSources reports whether a request for wheels may resolve to sources too.
func (r *Resolver) takesSources(request lock.Request) bool {
	if r.options.ReadSource == nil || len(request.Groups) == 0 {
		return false
	}
	last := request.Groups[len(request.Groups)-1]
	return !last.Alone && last.Name != frameworkGroup
}
