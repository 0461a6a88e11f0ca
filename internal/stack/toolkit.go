package stack

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// A Toolkit is a CUDA toolkit that the user supplies, as an image, a directory or archives.
type Toolkit struct {
	// Name is an image or a directory as the user wrote it, or the file names of the archives.
	// It is "" if there is no toolkit.
	Name string
	// Dir is set for a directory.
	Dir string
	// Archives are tar archives and .run files, sorted by file name.
	Archives []Download
}

// installerName matches the names that NVIDIA has given its .run files. Those of CUDA 10.0 and earlier lack the dot.
var installerName = regexp.MustCompile(`\.run$|^cuda_[\d._]+_linux(-run)?$`)

// decodeToolkit decodes the toolkit and sha256 attributes of a cuda block.
func (d *decoder) decodeToolkit(block *hcl.Block, attributes hcl.Attributes) Toolkit {
	items := d.listItems(attributes["toolkit"])
	hasHashes := attributes["sha256"] != nil
	if len(items) == 1 && !hasHashes && !d.isToolkitArchive(normalizeValue("toolkit", items[0].text)) {
		toolkit, _ := decodeItem(d, "toolkit", items[0], d.parseToolkit)
		return toolkit
	}

	hashItems := d.listItems(attributes["sha256"])
	if hasHashes && len(hashItems) != len(items) {
		d.errorf(attributes["sha256"].Range, "Invalid sha256",
			"Give one for each archive in toolkit, in the same order. There are %d of those, and %d of these.",
			len(items), len(hashItems))
		return Toolkit{}
	}

	var archives []Download
	for i, element := range items {
		archive, isValid := decodeItem(d, "toolkit", element, d.parseToolkitArchive)
		archive.Location = location(element.at)
		if hasHashes {
			archive.SHA256, _ = decodeItem(d, "sha256", hashItems[i], parseSHA256)
		}
		hasSameName := func(other Download) bool { return other.FileName == archive.FileName }
		if isValid && slices.ContainsFunc(archives, hasSameName) {
			d.errorf(element.at, "Duplicate archive", "%s is already listed. Remove one of the two.", archive.FileName)
		}
		archives = append(archives, archive)
	}
	toolkit := toolkitOfArchives(archives)
	if !hasHashes && toolkit.hasURL() {
		d.reportMissingSHA256(block)
	}
	return toolkit
}

func (t Toolkit) hasURL() bool {
	return slices.ContainsFunc(t.Archives, func(archive Download) bool { return archive.URL != "" })
}

func toolkitOfArchives(archives []Download) Toolkit {
	slices.SortFunc(archives, func(a, b Download) int { return strings.Compare(a.FileName, b.FileName) })
	var names []string
	for _, archive := range archives {
		names = append(names, archive.FileName)
	}
	return Toolkit{Name: strings.Join(names, " + "), Archives: archives}
}

// isToolkitArchive goes by the name, so that a stack means the same on a machine that has its lock and not the file.
func (d *decoder) isToolkitArchive(text string) bool {
	if isDownloadURL(text) {
		return true
	}
	hasTag := strings.Contains(text, ":") && !startsLikePath(text)
	return isToolkitArchiveName(filepath.Base(text)) && !hasTag && !d.isDirectory(text)
}

func isToolkitArchiveName(fileName string) bool {
	return tarballSuffix.MatchString(fileName) || installerName.MatchString(fileName)
}

func isDownloadURL(text string) bool {
	return strings.Contains(text, "://") && !strings.HasPrefix(text, "docker://")
}

// parseToolkit parses a directory or an image.
func (d *decoder) parseToolkit(text string) (Toolkit, error) {
	if info, err := os.Stat(d.resolvePath(text)); err == nil && info.Mode().IsRegular() {
		return Toolkit{}, errNotToolkitArchive
	}
	if startsLikePath(text) || d.isDirectory(text) {
		return Toolkit{Name: text, Dir: d.resolvePath(text)}, nil
	}
	image, err := parseImage(text)
	return Toolkit{Name: image}, err
}

var errNotToolkitArchive = errors.New("the name of a toolkit's archive ends in .run, .tar, .tar.gz, .tar.bz2, " +
	".tar.xz or .tar.zst; a directory or an image goes by itself, with no sha256; unpack .deb files into a directory")

func (d *decoder) parseToolkitArchive(text string) (Download, error) {
	archive := Download{FileName: filepath.Base(strings.ReplaceAll(text, `\`, "/"))}
	if isDownloadURL(text) {
		fileName, err := fileNameInURL(text)
		if err != nil {
			return Download{}, err
		}
		archive.FileName, archive.URL = fileName, text
	} else {
		archive.Path = d.resolvePath(text)
	}

	if !isToolkitArchiveName(archive.FileName) {
		return Download{}, errNotToolkitArchive
	}
	archive.FileName = safeFileName(archive.FileName)
	return archive, nil
}

// write sets the toolkit's attributes. An archive is identified by its name and checksum, so no URL is published.
func (t Toolkit) write(body *hclwrite.Body) {
	if len(t.Archives) == 0 {
		setText(body, "toolkit", t.Name)
		return
	}
	setList(body, "toolkit", t.Archives, func(archive Download) cty.Value { return cty.StringVal(archive.FileName) })
	if t.Archives[0].SHA256 != "" {
		setList(body, "sha256", t.Archives, func(archive Download) cty.Value { return cty.StringVal(archive.SHA256) })
	}
}
