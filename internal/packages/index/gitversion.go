package index

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"stackbuild/internal/base/version"
)

var (
	// descriptionPattern splits the output of `git describe --long` into a tag and the number of commits since.
	descriptionPattern = regexp.MustCompile(`^(.+)-(\d+)-g[0-9a-f]+$`)
	// versionTagPattern finds the version in a tag such as "v1.2" or "name-1.2rc1".
	versionTagPattern = regexp.MustCompile(`^(?:[\w-]+-)??[vV]?(\d[^+]*)`)
	lastNumberPattern = regexp.MustCompile(`\d+$`)
)

// shortCommitLength is fixed, because the length that git would choose grows with the repository.
const shortCommitLength = 9

// VersionOfCommit returns the version that setuptools-scm would give a commit by default: that of its tag, or else
// a development release after the nearest tag. It returns "" if no tag with a version leads to the commit.
func (i *Indexes) VersionOfCommit(ctx context.Context, repository, commit string) (string, error) {
	remote, err := newGitRemote(repository)
	if err != nil {
		return "", err
	}
	// Listing the tags often saves fetching the history.
	tags, err := remote.references(ctx, "refs/tags/*[0-9]*")
	if err != nil || len(tags) == 0 {
		return "", err
	}
	var own []string
	for name, tagged := range tags {
		if tagged == commit {
			own = append(own, strings.TrimSuffix(strings.TrimPrefix(name, "refs/tags/"), "^{}"))
		}
	}
	if len(own) == 1 {
		return versionOfTag(own[0]), nil
	}

	description, err := remote.askHistory(ctx, i.scratch, "describe", "--tags", "--long", "--match=*[0-9]*", commit)
	match := descriptionPattern.FindStringSubmatch(description)
	if match == nil {
		return "", err
	}
	release := versionOfTag(match[1])
	distance := match[2]
	if release == "" || distance == "0" {
		return release, nil
	}
	return fmt.Sprintf("%s.dev%s+g%s", releaseAfter(release), distance, commit[:shortCommitLength]), nil
}

// versionOfTag returns "" if a tag is not a valid version.
func versionOfTag(tag string) string {
	match := versionTagPattern.FindStringSubmatch(tag)
	if match == nil {
		return ""
	}
	if _, err := version.ParseRequirement("name==" + match[1]); err != nil {
		return ""
	}
	return match[1]
}

// releaseAfter returns the release that the commits after a tagged one lead up to.
func releaseAfter(tagged string) string {
	if release, _, isDevelopment := strings.Cut(tagged, "dev"); isDevelopment {
		return strings.TrimRight(release, ".-_")
	}
	return lastNumberPattern.ReplaceAllStringFunc(tagged, func(digits string) string {
		number, _ := strconv.Atoi(digits)
		return strconv.Itoa(number + 1)
	})
}
