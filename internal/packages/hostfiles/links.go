package hostfiles

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// copyLink copies a symlink, and reports whether it added anything to the layer.
//
// A link that stays inside the copied directory is kept, even if its target is absent or left out:
// a fresh checkout must give the same layer, and a run block or another copy may supply the target.
// A link that leaves the directory would dangle in the image, so what it leads to is copied in its place.
func (c *copier) copyLink(ctx context.Context, link file, reason Reason) (added bool, err error) {
	text, err := os.Readlink(link.host)
	if err != nil {
		return false, err
	}

	// Unless the stack asks for the link's target, the link's text alone decides.
	// The result then does not depend on whether ignored files exist.
	targetRequested := c.filter.isIncluded(link.relative) || c.filter.mayKeepUnder(link, gitignored)
	if reason == kept && !targetRequested {
		if c.meansTheSameInImage(link, text) {
			return c.keepLink(ctx, link)
		}
		ignored, err := c.leadsToIgnored(link, text)
		if ignored || err != nil {
			c.leftOut.add(gitignored, link)
			return false, err
		}
	}

	target, exists := targetOf(link.host)
	inside, isInside := relativeWithin(c.root, target)
	switch {
	case exists && !isInside:
		return c.copyLinkTarget(ctx, link, target, reason)
	case reason != kept:
		c.leftOut.add(reason, link)
		return false, nil
	case c.meansTheSameInImage(link, text):
		return c.keepLink(ctx, link)
	case !exists:
		return false, fmt.Errorf("the link %s leads to %s, which does not exist; add it to exclude, "+
			"and if the image needs such a link, make it in a run block with `ln -s`", link.relative, text)
	}

	// The target is inside the copied directory, but the link gets there by a route that the image lacks,
	// such as an absolute path.
	added, err = c.keepLink(ctx, link)
	c.makeRelativeLink(link.relative, inside)
	return added, err
}

// keepLink adds a symlink as it is.
func (c *copier) keepLink(ctx context.Context, link file) (added bool, err error) {
	c.take(link)
	return true, c.add(ctx, link)
}

// meansTheSameInImage reports whether a link's text is relative,
// and climbs no higher than the directories that are copied with it.
func (c *copier) meansTheSameInImage(link file, text string) bool {
	if path.IsAbs(text) {
		return false
	}

	// Follow the leading ".." parts of the text, both on the host and in the copy.
	onHost := filepath.Dir(link.host)
	inCopy := path.Dir(link.relative)
	descended := false
	for part := range strings.SplitSeq(text, "/") {
		switch {
		case part == "" || part == ".":
			continue
		case part != "..":
			descended = true
		case descended || inCopy == ".":
			// A ".." after a name may pass through another link, and one at the top leaves the copy.
			return false
		default:
			onHost = filepath.Dir(onHost)
			inCopy = path.Dir(inCopy)
		}
	}

	// The two differ above a directory that was copied in place of a link.
	resolved, _ := targetOf(filepath.Join(c.root, inCopy))
	return resolved == onHost
}

// leadsToIgnored reports whether a link names a path of the project that git ignores,
// and that is outside the copied directory. A fresh checkout lacks such a path.
func (c *copier) leadsToIgnored(link file, text string) (bool, error) {
	target := filepath.Join(filepath.Dir(link.host), text)
	_, isInside := relativeWithin(c.root, target)
	if isInside || path.IsAbs(text) || !c.filter.isInProject(target) {
		return false, nil
	}

	top := c.filter.topOfIgnoreRules(target)
	if info, err := os.Stat(target); err == nil {
		_, ignored, err := rulesAbove(top, target, info.IsDir())
		return ignored, err
	}
	// The target is absent, and may be a directory. Asking about a file under it also finds a rule such as "data/*".
	_, ignored, err := rulesAbove(top, filepath.Join(target, "any"), false)
	return ignored, err
}

// targetOf returns the real path that a link leads to, or false if it leads nowhere.
func targetOf(link string) (string, bool) {
	target, err := filepath.EvalSymlinks(link)
	return target, err == nil
}

// copyLinkTarget copies a link's target, which is outside the copied directory, in place of the link.
// A target outside the project is refused unless the stack asks for it.
func (c *copier) copyLinkTarget(ctx context.Context, link file, target string, reason Reason) (added bool, err error) {
	info, err := os.Stat(target)
	if err != nil {
		return false, err
	}
	included := c.filter.isIncluded(link.relative)
	inProject := c.filter.isInProject(target)
	if reason == kept && !included && !inProject && !c.filter.mayKeepUnder(link, outsideProject) {
		return false, outOfProjectError(link, target)
	}

	rules, ignored, err := rulesAbove(c.filter.topOfIgnoreRules(target), target, info.IsDir())
	if err != nil {
		return false, err
	}
	builtIn := c.filter.builtInReasonOfTarget(target)
	switch {
	case builtIn != kept && !c.filter.isNamed(link.relative):
		reason = builtIn
	case reason != kept || included:
		// The link's own reason stands.
	case !inProject:
		reason = outsideProject
	case ignored:
		reason = gitignored
	case c.filter.dockerignoresInStackDir(target):
		reason = dockerignored
	}

	return c.copyEntry(ctx, newFile(target, link.relative, info), rules, reason)
}

// outOfProjectError explains why a link is refused. One cause is that the copied directory is a virtualenv.
func outOfProjectError(link file, target string) error {
	if _, err := os.Stat(filepath.Join(link.host, "../../pyvenv.cfg")); err == nil {
		return errors.New("it is a virtualenv, which works only on this machine; list its packages in requirements")
	}
	return fmt.Errorf("the link %s leads out of the project, to %s; to copy what is there, add include = [%[1]q]; "+
		"to keep it as a link, add it to exclude and make it in a run block with `ln -s`", link.relative, target)
}

// makeRelativeLink makes a relative link between two paths of the copied directory.
func (c *copier) makeRelativeLink(link, target string) {
	text, _ := filepath.Rel(path.Dir(link), target) // Both paths are relative to the root.
	c.tree.PutLink(path.Join(c.to, link), text)
}

// relativeWithin returns the path of name under dir, if it is there.
func relativeWithin(dir, name string) (string, bool) {
	relative, err := filepath.Rel(dir, name)
	return relative, err == nil && filepath.IsLocal(relative)
}
