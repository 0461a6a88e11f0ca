package resolve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
)

// chooseFiles returns one file for each package of a solution that the image does not get in another way.
func (s *wheelSolver) chooseFiles(ctx context.Context, solved solution) ([]lock.File, error) {
	files, err := mapParallel(solved, parallelLookups, func(pkg solvedPackage) (lock.File, error) {
		if s.isFrameworkWheel(s.request, pkg.Name) {
			return s.options.FrameworkWheel, nil
		}
		if s.isPlaceholder(pkg.Name) {
			return s.direct[pkg.Name].file, nil
		}
		return s.chooseFile(ctx, pkg)
	})
	return slices.DeleteFunc(files, func(file lock.File) bool { return file.Name == "" }), err
}

// chooseFile returns the best file of a release that the user's hashes allow.
func (s *wheelSolver) chooseFile(ctx context.Context, pkg solvedPackage) (lock.File, error) {
	if len(pkg.files()) == 0 {
		return lock.File{}, fmt.Errorf("uv chose no file for %s %s", pkg.Name, pkg.Version)
	}

	var best lock.File
	for _, solved := range pkg.files() {
		copies, err := s.copiesOf(ctx, pkg, solved)
		if err != nil {
			return lock.File{}, err
		}
		for _, file := range copies {
			if file.SHA256 == "" && !s.allowsHash(file) {
				file, err = s.completeOnce(ctx, file)
				if err != nil {
					return lock.File{}, err
				}
			}
			if s.allowsHash(file) {
				return file, s.checkMayTakeFile(pkg, file)
			}
			best = cmp.Or(best, file)
		}
	}
	return lock.File{}, s.hashError(best)
}

// checkMayTakeFile applies the policy on compiling to a source that only the user's hashes put before a wheel.
// If they allow other files too, those are likely to be wheels for another Python.
func (s *wheelSolver) checkMayTakeFile(pkg solvedPackage, file lock.File) error {
	isAvoidable := file.Kind == lock.Sdist && len(pkg.Wheels) > 0 && len(s.options.Hashes[pkg.Name]) > 1
	if !isAvoidable || s.compiling == CompileIfNeeded || s.isWantedAsSource(pkg) {
		return nil
	}
	return &UnavailableError{
		Reason: fmt.Sprintf("no wheel of %s %s for Python %s has an allowed hash, so it would have to be compiled",
			pkg.Name, pkg.Version, s.request.Python),
		Package:        pkg.Name,
		Involved:       []string{pkg.Name},
		NeedsCompiling: true,
	}
}

// copiesOf returns the file that uv chose, with the block that it came from. If the user's hashes do not allow it,
// the files of the same name on other indexes follow, since they may have other bytes.
func (s *wheelSolver) copiesOf(ctx context.Context, pkg solvedPackage, solved solvedFile) ([]lock.File, error) {
	file := lock.File{
		FileName: solved.fileName(),
		Kind:     lock.Wheel,
		Name:     pkg.Name,
		Version:  pkg.Version,
		Size:     solved.Size,
		SHA256:   solved.Hashes.SHA256,
	}
	if !strings.HasSuffix(file.FileName, ".whl") {
		file.Kind = lock.Sdist
	}
	if _, isAssigned := s.assigned[pkg.Name]; isAssigned {
		return []lock.File{s.withIndexBlock(file, s.request, "")}, nil
	}

	locations := s.searched
	if s.allowsHash(file) {
		// A file that no block has is from the machine's indexes, so those need not be asked.
		locations = slices.DeleteFunc(slices.Clone(locations), func(l index.Location) bool { return !isBlock(l) })
	}
	if len(locations) == 0 {
		return []lock.File{file}, nil
	}
	links, err := s.backend.links(ctx, locations, pkg.Name)
	if err != nil && !index.IsForbidden(err) {
		return nil, err
	}

	copies := []lock.File{file}
	address := cmp.Or(solved.URL, fileURL(solved.Path))
	for _, link := range slices.Backward(links) {
		if link.FileName != file.FileName {
			continue
		}
		if link.IsAt(address) || link.SHA256 != "" && link.SHA256 == file.SHA256 && isBlock(link.Location) {
			copies[0] = s.withIndexBlock(file, s.request, link.Location.Block)
			continue
		}
		other := s.withIndexBlock(file, s.request, link.Location.Block)
		other.SHA256 = link.SHA256
		other.Size = link.Size
		copies = append(copies, other)
	}
	return copies, nil
}

// completeOnce returns a file from an index with its hash and size.
func (r *Resolver) completeOnce(ctx context.Context, file lock.File) (lock.File, error) {
	key := strings.Join([]string{file.From, file.FileName, file.SHA256}, " ")
	return r.completed.Get(key, func() (lock.File, error) { return r.backend.complete(ctx, file) })
}

// allowsHash reports whether a file has one of the hashes that the user gave for its package, if there are any.
func (r *Resolver) allowsHash(file lock.File) bool {
	allowed := r.options.Hashes[file.Name]
	return len(allowed) == 0 || slices.Contains(allowed, file.SHA256)
}

func (r *Resolver) hashError(file lock.File) error {
	allowed := r.options.Hashes[file.Name]
	expected := allowed[0]
	if len(allowed) > 1 {
		expected = fmt.Sprintf("one of %d others, such as %s,", len(allowed), expected)
	}
	return unavailable(file.Name,
		"no file of %s that fits has an allowed hash: %s has the sha256 %s, and %s is required",
		file.Name, file.FileName, file.SHA256, expected)
}
