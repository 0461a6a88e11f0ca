package locking

import (
	"context"
	"fmt"
	"slices"

	"stackbuild/internal/image/layer"
	"stackbuild/internal/packages/hostfiles"
	"stackbuild/internal/pipeline/workspace"
	"stackbuild/internal/plan"
	"stackbuild/internal/stack"
)

// LeftOut says which files were skipped in one of the directories that a stack names.
type LeftOut struct {
	// Source is the directory as the stack wrote it.
	Source string `json:"source"`
	hostfiles.Omission
}

// hasLocalFiles reports whether a build, which may be nil, has a copy block, or a source in a directory.
func hasLocalFiles(build *plan.Build) bool {
	if build == nil {
		return false
	}
	isDirectory := func(e plan.Extension) bool { return e.Dir != nil }
	return len(build.Declared.HostFiles()) > 0 || slices.ContainsFunc(build.Extensions, isDirectory)
}

// hashLocalFiles returns sources with the hashes of a build's copy blocks and package directories added, and lists
// the files that those skip. The hashes go into the image's input hash but not into the lock, as they change daily.
// Without Options.Measure the files are only checked, and the hashes are empty.
func (c *cellLocker) hashLocalFiles(
	ctx context.Context, build *plan.Build, sources plan.Sources,
) (plan.Sources, []LeftOut, error) {
	var leftOut []LeftOut
	for _, copied := range c.declared.Copies {
		summary, err := c.summarizeOnce(ctx, copied)
		if err != nil {
			return plan.Sources{}, nil, err
		}
		sources.CopyDigests = append(sources.CopyDigests, summary.Digest)
		leftOut = append(leftOut, c.leftOutOf(copied, summary)...)
	}

	sources.LocalPackages = slices.Clone(sources.LocalPackages)
	for i, local := range sources.LocalPackages {
		summary, err := c.summarizeOnce(ctx, local.Dir)
		if err != nil {
			return plan.Sources{}, nil, err
		}
		sources.LocalPackages[i].Digest = summary.Digest
		leftOut = append(leftOut, c.leftOutOf(local.Dir, summary)...)
	}

	sources.LibraryDigests = map[string]string{}
	for _, library := range c.declared.Libraries {
		if library.Dir == nil {
			continue
		}
		summary, err := c.summarizeOnce(ctx, *library.Dir)
		if err != nil {
			return plan.Sources{}, nil, fmt.Errorf("read the library %s: %w", library.Name, err)
		}
		sources.LibraryDigests[library.Name] = summary.Digest
		leftOut = append(leftOut, c.leftOutOf(*library.Dir, summary)...)
	}

	sources.TestFileDigests = map[string][]string{}
	for _, test := range c.declared.Tests {
		for _, copied := range test.Files {
			summary, err := c.summarizeOnce(ctx, copied)
			if err != nil {
				return plan.Sources{}, nil, fmt.Errorf("read the files of the test %s: %w", test.Name, err)
			}
			sources.TestFileDigests[test.Name] = append(sources.TestFileDigests[test.Name], summary.Digest)
			leftOut = append(leftOut, c.leftOutOf(copied, summary)...)
		}
	}

	sources.ExtensionDigests = map[string]string{}
	for _, e := range build.Extensions {
		if e.Dir == nil {
			continue
		}
		summary, err := c.summarizeOnce(ctx, *e.Dir)
		if err != nil {
			return plan.Sources{}, nil, fmt.Errorf("read the extension %s: %w", e.Name, err)
		}
		sources.ExtensionDigests[e.Name] = summary.Digest
		// A required one is a local package too.
		if !e.Required {
			leftOut = append(leftOut, c.leftOutOf(*e.Dir, summary)...)
		}
	}
	return sources, leftOut, nil
}

func (c *cellLocker) leftOutOf(copied stack.Copy, summary workspace.CopySummary) []LeftOut {
	var leftOut []LeftOut
	for _, omission := range summary.LeftOut {
		leftOut = append(leftOut, LeftOut{Source: c.declared.Masker().Replace(copied.Source), Omission: omission})
	}
	return leftOut
}

// summarizeOnce reads a block's files, unless another cell of the same stack file has.
func (c *cellLocker) summarizeOnce(ctx context.Context, copied stack.Copy) (workspace.CopySummary, error) {
	key := copied.Location + copied.Path + copied.To
	if summary, found := c.shared.copies[key]; found {
		return summary, nil
	}
	summary, err := c.planner.summarize(ctx, copied)
	if err != nil {
		return workspace.CopySummary{}, err
	}
	c.shared.copies[key] = summary
	return summary, nil
}

func (p *Planner) summarize(ctx context.Context, copied stack.Copy) (workspace.CopySummary, error) {
	if !p.options.Measure {
		return p.workspace.CheckCopy(ctx, copied)
	}
	if !p.options.RereadFiles {
		return p.workspace.HashCopy(ctx, copied)
	}
	tree := layer.NewTree(p.workspace.Home.Scratch())
	defer tree.Close()
	return p.workspace.ReadCopy(ctx, tree, copied)
}
