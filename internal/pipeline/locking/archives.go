package locking

import (
	"cmp"
	"context"
	"strings"

	"stackbuild/internal/lock"
	"stackbuild/internal/recipe"
	"stackbuild/internal/stack"
)

// A blockArchive is the source archive of an mpi or library block.
type blockArchive struct {
	// input and group say where the lock has it.
	input, group string
	// attribute is the line to blame if the lock is stale.
	attribute string
	file      lock.File
	download  stack.Download
}

// pinArchives pins the archives of an accepted cell's mpi and library blocks. The planner learns nothing from them.
func (c *cellLocker) pinArchives(ctx context.Context) (learned bool, err error) {
	build := c.current.Build
	if build == nil {
		return false, nil
	}

	for _, archive := range c.blockArchives() {
		if _, isDone := c.inputs[archive.input]; isDone {
			continue
		}
		file, err := c.pinDownload(ctx, archive.input, archive.file, archive.download)
		if err != nil {
			return false, err
		}
		request := recipe.ArchiveRequest(archive.group, file)
		if c.isStale(archive.input, request) {
			return false, c.staleError(archive.attribute, file.FileName)
		}
		input := lock.Input{Request: request, Files: map[string][]lock.File{archive.group: {file}}}
		c.inputs[archive.input] = withChoices(build, archive.input, input)
	}
	return false, nil
}

func (c *cellLocker) blockArchives() []blockArchive {
	var archives []blockArchive
	if source := c.current.Build.MPISource; source != nil {
		from := lock.FromMPI + c.declared.Values[stack.MPI]
		archives = append(archives, blockArchive{
			input:     lock.MPISourceInput,
			group:     recipe.MPISourceGroup,
			attribute: string(stack.MPI),
			file:      lock.File{Kind: lock.Sdist, Name: source.Name, Version: source.Version, From: from},
			download:  source.Download,
		})
	}
	for _, library := range c.declared.Libraries {
		if library.Dir != nil {
			continue
		}
		input := recipe.LibraryInput(library.Name)
		release := cmp.Or(library.Version, lock.NoVersion)
		from := lock.FromLibrary + library.Name
		archives = append(archives, blockArchive{
			input:     input,
			group:     recipe.ExtensionGroup,
			attribute: input,
			file:      lock.File{Kind: lock.Sdist, Name: library.Name, Version: release, From: from},
			download:  library.Archive,
		})
	}
	return archives
}

// isLibraryInput reports whether an input is a library's source, or the packages that build it.
func isLibraryInput(name string) bool {
	return strings.HasPrefix(name, stack.LibraryAttribute)
}

// libraryLinking returns the attribute of the first library that lists a conda package, or "".
func libraryLinking(declared stack.Cell, pkg string) string {
	for _, library := range declared.Libraries {
		for _, spec := range library.Conda {
			if lock.PackageOf(spec) == pkg {
				return recipe.LibraryInput(library.Name)
			}
		}
	}
	return ""
}
