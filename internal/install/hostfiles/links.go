package hostfiles

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"stackbuild/internal/install"
)

// copyLink keeps a link that stays inside the copied directory. One that leaves it would dangle
// in the image, so what it leads to is copied in its place.
func (c *copier) copyLink(ctx context.Context, link file, reason Reason) (added bool, err error) {
	text, err := os.Readlink(link.host)
	if err != nil {
		return false, err
	}
	target, exists := targetOf(link.host)
	inside, isInside := relativeWithin(c.root, target)
	if reason != kept && (!exists || isInside) {
		c.leftOut.add(reason, link)
		return false, nil
	}
	if exists && !isInside {
		return c.copyLinkTarget(ctx, link, target, reason)
	}

	name := path.Join(c.to, link.relative)
	asWritten := path.Join(path.Dir(link.relative), text)
	staysInside := !path.IsAbs(text) && filepath.IsLocal(asWritten)
	if !exists && !staysInside {
		return false, fmt.Errorf("the link %s leads to %s, which does not exist; add it to exclude, "+
			"and if the image needs such a link, make it in a run block with `ln -s`", link.relative, text)
	}
	if err := install.HostFile(ctx, c.tree, link.host, name, link.mode); err != nil {
		return false, err
	}
	c.files++
	if !exists {
		// A run block or another copy may supply its target.
		return true, nil
	}
	if !staysInside || filepath.Join(c.root, link.relative) != link.host {
		c.linkDirectly(link.relative, inside)
	}
	c.links[link.relative] = inside
	return true, nil
}

// targetOf returns the real path that a link leads to, or false if it leads nowhere.
func targetOf(link string) (string, bool) {
	target, err := filepath.EvalSymlinks(link)
	return target, err == nil
}

// copyLinkTarget copies what lies outside the copied directory. Outside the project too, the stack must ask for it.
func (c *copier) copyLinkTarget(ctx context.Context, link file, target string, reason Reason) (added bool, err error) {
	info, err := os.Stat(target)
	if err != nil {
		return false, err
	}
	resolved := file{host: target, relative: link.relative, mode: info.Mode().Type()}
	included := c.filter.isIncluded(link.relative)
	if reason == kept && !included && !c.filter.isInProject(target) && !c.filter.mayKeepUnder(link.relative, outsideProject) {
		return false, fmt.Errorf("the link %s leads out of the project, to %s; to copy what is there, add include = [%[1]q]; "+
			"to keep it as a link, add it to exclude and make it in a run block with `ln -s`", link.relative, target)
	}
	rules, ignored, err := rulesAbove(c.filter.topOf(target), target, info.IsDir())
	builtIn := c.filter.builtInReasonOfTarget(target)
	switch {
	case err != nil:
		return false, err
	case builtIn != kept && !c.filter.isNamed(link.relative):
		reason = builtIn
	case reason != kept || included:
	case !c.filter.isInProject(target):
		reason = outsideProject
	case ignored:
		reason = gitignored
	case c.filter.dockerignoresInStackDir(target):
		reason = dockerignored
	}
	return c.copyEntry(ctx, resolved, rules, reason)
}

// repairLinks removes the links whose targets were left out, and bridges a link that was left out of a chain.
func (c *copier) repairLinks() {
	exists := func(name string) bool {
		_, found := c.tree.Get(name)
		return found
	}
	for _, link := range slices.Sorted(maps.Keys(c.links)) {
		name, target := path.Join(c.to, link), c.links[link]
		switch {
		case !exists(path.Join(c.to, target)):
			c.tree.Remove(name)
			c.leftOut.add(linkToLeftOut, file{relative: link})
		case !exists(c.tree.Resolve(name)):
			c.linkDirectly(link, target)
		}
	}
}

// linkDirectly makes a relative link between two paths of the copied directory.
func (c *copier) linkDirectly(link, target string) {
	text, _ := filepath.Rel(path.Dir(link), target) // Both paths are relative to the root.
	c.tree.PutLink(path.Join(c.to, link), text)
}

// relativeWithin returns the path of name under dir, if it is there.
func relativeWithin(dir, name string) (string, bool) {
	relative, err := filepath.Rel(dir, name)
	return relative, err == nil && filepath.IsLocal(relative)
}
