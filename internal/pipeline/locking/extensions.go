package locking

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"

	"stackbuild/internal/abi/extension"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/textfile"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/install"
	"stackbuild/internal/packages/resolve"
	"stackbuild/internal/plan"
	"stackbuild/internal/recipe"
	"stackbuild/internal/stack"
)

// maxMetadataSize limits each file that is read to find what an extension's directory requires.
const maxMetadataSize = 16 << 20

// readExtensions reads the source of the next of an accepted cell's extensions,
// or rules out the cell's Python if an extension that has been read does not run on it.
func (c *cellLocker) readExtensions(ctx context.Context) (learned bool, err error) {
	if c.current.Build == nil {
		return false, nil
	}

	python := c.current.Choices[stack.Python]
	for _, e := range c.current.Build.Extensions {
		// The resolver finds the source of a required one, and knows which Pythons it runs on.
		if e.Required {
			continue
		}
		if _, isRead := c.known.Sources.ExtensionMetadata[e.Name]; !isRead {
			return true, c.learnMetadata(ctx, e.Extension)
		}
		if !e.Metadata.RunsOn(python) {
			reason := fmt.Sprintf("the extension %s needs Python %s, and the cell has %s",
				e.Describe(), e.Metadata.Python, python)
			rejection := plan.Rejection{Python: python, Reason: reason, Attribute: recipe.ExtensionInput(e.Name)}
			c.known.RuledOut = append(c.known.RuledOut, rejection)
			return true, nil
		}
	}
	return false, nil
}

// learnMetadata tells the planner what an extension declares, or else that the index lacks its source.
func (c *cellLocker) learnMetadata(ctx context.Context, e stack.Extension) error {
	var metadata extension.Metadata
	var err error
	if e.Dir != nil {
		metadata, err = readDirectoryMetadata(e)
	} else {
		metadata, err = c.pinExtension(ctx, e)
	}

	if unavailable, ok := errors.AsType[*resolve.UnavailableError](err); ok {
		rejection := plan.Rejection{Reason: unavailable.Reason, Attribute: recipe.ExtensionInput(e.Name)}
		c.known.RuledOut = append(c.known.RuledOut, rejection)
		return nil
	}
	if err != nil {
		return err
	}
	c.known.Sources.ExtensionMetadata[e.Name] = metadata
	return nil
}

// readDirectoryMetadata reads what an extension in a local directory declares. A directory is not in the lock.
func readDirectoryMetadata(e stack.Extension) (extension.Metadata, error) {
	metadata, err := extension.Read(func(name string) []byte {
		content, _ := textfile.Read(filepath.Join(e.Dir.Path, e.Subdir, name), maxMetadataSize)
		return content
	})
	if err != nil {
		return extension.Metadata{}, unusableSourceError(e, err)
	}
	return metadata, nil
}

func unusableSourceError(e stack.Extension, err error) error {
	return errkind.Usage("%s: cannot compile %s: %w", e.Location, e.Source, err)
}

// pinExtension pins an extension's source archive together with what it declares, and returns the latter.
func (c *cellLocker) pinExtension(ctx context.Context, e stack.Extension) (extension.Metadata, error) {
	name := recipe.ExtensionInput(e.Name)
	request, file, err := c.pinArchive(ctx, name, e)
	if err != nil {
		return extension.Metadata{}, err
	}

	// The archive need not be downloaded if the lock says what it declares.
	if stored := c.stored.Inputs[name]; stored.Satisfies(request) {
		for _, storedFile := range stored.All() {
			if storedFile.SHA256 == file.SHA256 {
				file.Declares = storedFile.Declares
			}
		}
	}
	if file.Declares == nil {
		file.Declares, err = c.readArchiveMetadata(ctx, e, file)
		if err != nil {
			return extension.Metadata{}, err
		}
	}
	// Only an index gives the version of an archive before it is read.
	if e.Sdist.Name == "" && file.Declares.Version != "" {
		file.Version = file.Declares.Version
	}

	c.inputs[name] = lock.Input{Request: request, Files: map[string][]lock.File{recipe.ExtensionGroup: {file}}}
	return *file.Declares, nil
}

// pinArchive pins an extension's source on an index, or else at the path or URL in its block.
func (c *cellLocker) pinArchive(ctx context.Context, name string, e stack.Extension) (lock.Request, lock.File, error) {
	if e.Sdist.Name != "" {
		request := recipe.ExtensionRequest(c.declared, e, lock.File{})
		input, err := c.pinPackages(ctx, c.resolverOptions(), name, request)
		if err != nil {
			return lock.Request{}, lock.File{}, err
		}
		return input.Request, input.All()[0], nil
	}

	file := lock.File{Kind: lock.Sdist, Name: e.Package(), Version: lock.NoVersion, From: lock.FromExtension + e.Name}
	file, err := c.pinDownload(ctx, name, file, e.Archive)
	if err != nil {
		return lock.Request{}, lock.File{}, err
	}
	request := recipe.ExtensionRequest(c.declared, e, file)
	if c.isStale(name, request) {
		return lock.Request{}, lock.File{}, c.staleError(name, e.Source)
	}
	return request, file, nil
}

// readArchiveMetadata downloads an extension's source archive and reads what it declares.
func (c *cellLocker) readArchiveMetadata(
	ctx context.Context, e stack.Extension, file lock.File,
) (*extension.Metadata, error) {
	download, err := c.planner.download(ctx, file)
	if err != nil {
		return nil, err
	}

	tree := layer.NewTree(c.planner.workspace.Home.Scratch())
	defer tree.Close()
	metadata, err := unpackMetadata(ctx, tree, file, download, path.Join("/", e.Subdir))
	if err != nil && ctx.Err() == nil {
		return nil, unusableSourceError(e, err)
	}
	return &metadata, err
}

// unpackMetadata unpacks only the files that are directly in one directory of an archive, and reads the metadata.
func unpackMetadata(
	ctx context.Context, tree *layer.Tree, file lock.File, download, dir string,
) (extension.Metadata, error) {
	onlyDir := func(relative string) string {
		if path.Dir("/"+relative) != dir {
			return ""
		}
		return relative
	}
	if err := install.Package(ctx, tree, file, download, install.Target{Prefix: "/", Select: onlyDir}); err != nil {
		return extension.Metadata{}, err
	}
	return extension.Read(func(name string) []byte {
		content, _ := tree.ReadFile(path.Join(dir, name))
		return content
	})
}
