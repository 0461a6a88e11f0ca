package build

import (
	"archive/tar"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/rootfs"
	"stackbuild/internal/base/credential"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/rules"
)

// The permission bits that every user needs in order to read a file, and to pass through a directory.
const (
	othersRead    = 0o004
	othersExecute = 0o001
)

// An outputChecker looks through the steps' outputs, lowest layer first, for files that should not be published.
type outputChecker struct {
	// private holds the files that only their owner can read. The tests run as root and so can read them,
	// but a cluster runs the image as its user.
	private map[string]bool
	// credentials lists the files that look like credentials. A later step cannot take one back by deleting it,
	// because the layer that added it stays in the image.
	credentials []string
}

func newOutputChecker() *outputChecker {
	return &outputChecker{private: map[string]bool{}}
}

// An outputReview is what the checker needs to know of one step's output, besides the names of its files.
type outputReview struct {
	// Private lists the files that only their owner can read, and Credentials those that look like credentials.
	Private, Credentials []string
}

// reviewModes finds the private files in a step's output.
func reviewModes(output *layer.Tree) outputReview {
	var review outputReview
	for _, name := range output.Paths() {
		entry, _ := output.Get(name)
		needed := int64(othersRead)
		if entry.Type == tar.TypeDir {
			needed = othersExecute
		}
		if entry.Mode&needed == 0 {
			review.Private = append(review.Private, name)
		}
	}
	return review
}

// findCredentials returns the credentials among the files that a run block wrote.
// It skips installed Python packages, many of which ship keys for their own tests.
func findCredentials(output *layer.Tree, written []string) ([]string, error) {
	var credentials []string
	for _, name := range written {
		if strings.Contains(name, "/site-packages/") || strings.Contains(name, "/dist-packages/") {
			continue
		}

		entry, _ := output.Get(name)
		found, err := credential.IsIn(entry.Open(), name)
		if err != nil {
			return nil, err
		}
		if found {
			credentials = append(credentials, name)
		}
	}
	return credentials, nil
}

// add records the next step's output, and forgets the private files that the step deleted or opened up.
func (c *outputChecker) add(files rootfs.Layer, review outputReview) {
	for _, entry := range files {
		delete(c.private, entry.Path)
		if whiteout, found := layer.ParseWhiteout(entry.Path); found {
			maps.DeleteFunc(c.private, func(private string, _ bool) bool {
				return strings.HasPrefix(private+"/", whiteout.Target+"/")
			})
		}
	}
	for _, name := range review.Private {
		c.private[name] = true
	}
	c.credentials = append(c.credentials, review.Credentials...)
}

// findings returns an error about any credentials, and a warning about any other private files.
func (c *outputChecker) findings() []abi.Finding {
	var findings []abi.Finding
	if len(c.credentials) > 0 {
		message := "a run block left what looks like a credential in " + firstAndCount(c.credentials) +
			", which anyone who has the image could read"
		fix := "write it under /tmp, which the image does not keep, or remove it in the same run block; " +
			"if it is meant to be published, waive this"
		findings = append(findings, rules.CredentialFiles.Finding(abi.Error, message, fix))
	}

	// Credentials are left out, because making them readable would be the wrong fix.
	private := slices.DeleteFunc(slices.Sorted(maps.Keys(c.private)), func(name string) bool {
		return slices.Contains(c.credentials, name)
	})
	if len(private) > 0 {
		message := "only the owner can read " + firstAndCount(private) +
			"; the tests ran as root, but a cluster runs the image as its user"
		fix := "end the run block with `chmod -R a+rX` on them, or waive this if they are meant to be private"
		findings = append(findings, rules.PrivateFiles.Finding(abi.Warning, message, fix))
	}
	return findings
}

// firstAndCount shortens a list to "a" or "a and 2 more".
func firstAndCount(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}
