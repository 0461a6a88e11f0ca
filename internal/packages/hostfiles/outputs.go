package hostfiles

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"stackbuild/internal/image/layer"
)

// What a build writes must stay out of a copy, or each build would change the next one's digest.
// Outputs are recognized by their content too, so that verify and later builds leave out the same files.

// reportFiles are what a report adds to its directory.
var reportFiles = []string{"report.json", "index.html", "junit.xml", "summary.md", "logs", "test-outputs"}

// layoutFiles are what an OCI layout adds to its directory, which may have held the user's own files before.
var layoutFiles = []string{"oci-layout", "index.json", "index.json.lock", "blobs", "ingest"}

// writtenByStackbuild returns the names of those entries of a directory that an earlier command wrote.
func writtenByStackbuild(dir string, entries []fs.DirEntry) map[string]bool {
	names := map[string]bool{}
	for _, entry := range entries {
		names[entry.Name()] = true
	}

	written := map[string]bool{}
	for _, entry := range entries {
		name := entry.Name()
		host := filepath.Join(dir, name)
		switch {
		case entry.IsDir():
			written[name] = written[name] || isImageDirectory(host)
		case !entry.Type().IsRegular():
			continue
		case name == "oci-layout":
			for _, part := range layoutFiles {
				written[part] = true
			}
		case name == "report.json" && startContains(host, `"stackbuild-report"`):
			for _, part := range reportFiles {
				written[part] = true
			}
		case isLockFile(host, names) || isFlatImage(name) || hasSizeOfArchive(entry) && isOwnArchive(host):
			written[name] = true
		}
	}
	return written
}

// isLockFile reports whether a file is a stack's lock file, and not another program's with the same ending.
// siblings are the names in its directory.
func isLockFile(host string, siblings map[string]bool) bool {
	stack, found := strings.CutSuffix(filepath.Base(host), ".lock.json")
	if !found {
		return false
	}
	return siblings[stack+".hcl"] || siblings[stack] || startContains(host, `"stackbuild":`)
}

func isFlatImage(name string) bool {
	return strings.HasSuffix(name, ".sif") || strings.HasSuffix(name, ".sqsh")
}

// isImageDirectory reports whether a directory holds nothing but an OCI layout, or nothing but exported wheels.
func isImageDirectory(dir string) bool {
	if holds(dir, "oci-layout") {
		return holdsOnly(dir, func(name string) bool { return slices.Contains(layoutFiles, name) })
	}
	hasManifest := false
	isExported := func(name string) bool {
		isManifest := strings.HasSuffix(name, ".abi.json")
		hasManifest = hasManifest || isManifest
		return isManifest || strings.HasSuffix(name, ".whl")
	}
	return holdsOnly(dir, isExported) && hasManifest
}

// holdsOnly reports whether every entry of a directory is expected. It stops at the first that is not,
// because it is also asked about ignored directories, which may hold millions of files.
func holdsOnly(dir string, isExpected func(name string) bool) bool {
	opened, err := os.Open(dir)
	if err != nil {
		return false // The copy itself reports a directory that it cannot read.
	}
	defer opened.Close()
	for {
		names, err := opened.Readdirnames(1)
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		if !isExpected(names[0]) {
			return false
		}
	}
}

// readStart returns the first bytes of a file, or fewer if it cannot be read.
func readStart(host string) []byte {
	opened, err := os.Open(host)
	if err != nil {
		return nil
	}
	defer opened.Close()
	start, _ := io.ReadAll(io.LimitReader(opened, 512))
	return start
}

func startContains(host, text string) bool { return bytes.Contains(readStart(host), []byte(text)) }

// hasSizeOfArchive reports whether a file consists of whole blocks, as a tar archive does. It spares opening the rest.
func hasSizeOfArchive(entry fs.DirEntry) bool {
	const blockSize = 512
	info, err := entry.Info()
	return err == nil && info.Size() > 0 && info.Size()%blockSize == 0
}

// isOwnArchive reports whether a file is a bundle, or an archive of images with stackbuild's fixed date.
func isOwnArchive(host string) bool {
	first, err := tar.NewReader(bytes.NewReader(readStart(host))).Next()
	if err != nil || !first.ModTime.Equal(layer.Epoch) {
		return false
	}
	return first.Name == "bundle.json" || first.Name == "oci-layout" || strings.HasPrefix(first.Name, "blobs/")
}

// resolveOutput makes the path of an output comparable with real paths, though it may not exist yet.
func resolveOutput(output string) string {
	if resolved, err := realPath(output); err == nil {
		return resolved
	}
	absolute, err := filepath.Abs(output)
	if err != nil {
		return output
	}
	return filepath.Join(resolveOutput(filepath.Dir(absolute)), filepath.Base(absolute))
}

// isOutput reports whether this command writes a file.
// An output that is a directory does not count, because it may hold the user's files too.
func (f *filter) isOutput(host string) bool {
	return slices.ContainsFunc(f.outputs, func(output string) bool {
		if matched, _ := filepath.Match(output, host); !matched && output != host {
			return false
		}
		info, err := os.Lstat(host)
		return err == nil && !info.IsDir()
	})
}

// leadsToOutput reports whether a directory is there to hold something that this command writes.
func (f *filter) leadsToOutput(dir string) bool {
	return slices.ContainsFunc(f.outputs, func(output string) bool {
		matched, _ := filepath.Match(output, dir)
		return matched || output == dir || mayMatchUnder(output, dir)
	})
}
