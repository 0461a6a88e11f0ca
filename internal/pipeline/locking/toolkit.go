package locking

import (
	"context"

	"stackbuild/internal/lock"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/recipe"
)

// pinToolkitArchives returns the input for a toolkit that comes as archives: their files, and the release in them.
func (c *cellLocker) pinToolkitArchives(ctx context.Context, source workspace.Source) (lock.Input, error) {
	for _, archive := range c.declared.Toolkit.Archives {
		file := lock.File{Kind: lock.Sdist, Name: archive.FileName, From: lock.FromToolkit + archive.FileName}
		file, err := c.pinDownload(ctx, lock.ToolkitInput, file, archive)
		if err != nil {
			return lock.Input{}, err
		}
		source.Archives = append(source.Archives, file)
	}
	input := lock.Input{
		Request: recipe.ToolkitRequest(source.Archives),
		Files:   map[string][]lock.File{lock.ToolkitInput: source.Archives},
	}

	// The request holds the archives' hashes, so they need unpacking only if it has changed.
	key := input.Request.Key()
	if stored := c.stored.Inputs[lock.ToolkitInput]; stored.Request.Key() == key && stored.Image != nil {
		input.Image = stored.Image
		return input, nil
	}
	if c.options.Locked {
		return lock.Input{}, c.staleError(lock.ToolkitInput, "the content of "+source.Reference)
	}

	if c.shared.toolkits[key] == nil {
		facts, err := c.planner.measureImage(ctx, c.declared.Name, source)
		if err != nil {
			return lock.Input{}, locateUsageError(c.declared.Location(lock.ToolkitInput), err)
		}
		c.shared.toolkits[key] = facts
	}
	input.Image = c.shared.toolkits[key]
	return input, nil
}
