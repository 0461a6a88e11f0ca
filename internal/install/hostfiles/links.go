package hostfiles

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"stackbuild/internal/install"
)

// copyLink keeps a link that stays inside the copied directory. It does so even if the target is absent or left out:
// a fresh checkout must give the same layer, and a run block or another copy may supply the target.
// A link that leaves the directory would dangle in the image, so what it leads to is copied in its place.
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
		return false, c.leaveOutDanglingLink(link, text)
	}
	if err := install.HostFile(ctx, c.tree, link.host, name, link.mode); err != nil {
		return false, err
	}
	c.files++
	if exists && (!staysInside || filepath.Join(c.root, link.relative) != link.host) {
		c.linkDirectly(link.relative, inside)
	}
	return true, nil
}

// leaveOutDanglingLink refuses a link that leaves the copied directory and leads nowhere, unless git ignores its target.
// Such a target is absent from a fresh checkout, and is left out where it exists.
func (c *copier) leaveOutDanglingLink(link file, text string) error {
	target := filepath.Join(filepath.Dir(link.host), text)
	if !path.IsAbs(text) && c.filter.isInProject(target) && !c.filter.isIncluded(link.relative) {
		_, ignored, err := rulesAbove(c.filter.topOf(target), target, true)
		if err != nil {
			return err
		}
		if ignored {
			c.leftOut.add(gitignored, link)
			return nil
		}
	}
	return fmt.Errorf("the link %s leads to %s, which does not exist; add it to exclude, "+
		"and if the image needs such a link, make it in a run block with `ln -s`", link.relative, text)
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
		return false, outOfProjectError(link, target)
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

func outOfProjectError(link file, target string) error {
	if _, err := os.Stat(filepath.Join(link.host, "../../pyvenv.cfg")); err == nil {
		return fmt.Errorf("%s is a virtualenv, which works only on this machine; add it to exclude or to .gitignore",
			path.Join(link.relative, "../.."))
	}
	return fmt.Errorf("the link %s leads out of the project, to %s; to copy what is there, add include = [%[1]q]; "+
		"to keep it as a link, add it to exclude and make it in a run block with `ln -s`", link.relative, target)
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
