package install

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"stackbuild/internal/abi/extension"
	"stackbuild/internal/base/set"
	"stackbuild/internal/image/layer"
)

// installWheel follows the "Binary distribution format" specification, as pip does with --no-compile.
func installWheel(ctx context.Context, tree *layer.Tree, download string, target Target) error {
	archive, err := openZip(download)
	if err != nil {
		return err
	}
	defer archive.Close()

	files, distInfo, err := unpackWheel(ctx, tree, &archive.Reader, target)
	if err != nil {
		return err
	}
	// A target that leaves the metadata out wants some of the wheel's files, and not a Python package.
	if distInfo == "" {
		return nil
	}
	commands, err := addWheelEntryPoints(tree, distInfo, target)
	if err != nil {
		return err
	}
	if target.Record != "" {
		record := path.Join(distInfo, extension.RecordFile)
		tree.PutBytes(record, 0o644, []byte(target.Record))
		files = append(files, record)
	}
	installer := distInfo + "/INSTALLER"
	tree.PutBytes(installer, 0o644, []byte("stackbuild\n"))
	return writeRecord(tree, distInfo, slices.Concat(files, commands, []string{installer}))
}

// unpackWheel adds a wheel's members to a tree, and returns their paths and that of the .dist-info directory.
func unpackWheel(
	ctx context.Context, tree *layer.Tree, archive *zip.Reader, target Target,
) (files []string, distInfo string, err error) {
	hasMetadata := false
	for _, member := range archive.File {
		relative, err := layer.RelativePath(member.Name)
		if err != nil {
			return nil, "", err
		}
		top, rest, _ := strings.Cut(relative, "/")
		isMetadata := strings.HasSuffix(top, ".dist-info") && rest == "METADATA"
		hasMetadata = hasMetadata || isMetadata

		name, isScript := target.PlaceWheel(relative)
		if name == "" || member.FileInfo().IsDir() {
			continue
		}
		if err := addWheelMember(ctx, tree, name, member, isScript, target); err != nil {
			return nil, "", err
		}
		files = append(files, name)
		if isMetadata {
			distInfo = path.Dir(name)
		}
	}
	if !hasMetadata {
		return nil, "", errors.New("it has no .dist-info/METADATA, so it is not a wheel")
	}
	return files, distInfo, nil
}

// PlaceWheel returns where a member of a wheel is installed, or "" if it is left out, and whether it is a script.
func (t Target) PlaceWheel(member string) (name string, isScript bool) {
	top, inTop, _ := strings.Cut(member, "/")
	if !strings.HasSuffix(top, ".data") {
		return t.destination(t.relativeSitePackages() + "/" + member), false
	}

	// Each directory in NAME-VERSION.data is named for the place to which its files go.
	scheme, rest, _ := strings.Cut(inTop, "/")
	switch scheme {
	case "scripts":
		return t.destination("bin/" + rest), true
	case "headers":
		pkg, _, _ := strings.Cut(top, "-")
		return t.destination(path.Join("include/python"+t.Python, pkg, rest)), false
	case "data":
		return t.destination(rest), false
	default: // purelib and platlib
		return t.destination(t.relativeSitePackages() + "/" + rest), false
	}
}

// addWheelMember adds one file. A script becomes executable, and its "#!python" line is pointed at the target's Python.
func addWheelMember(
	ctx context.Context, tree *layer.Tree, name string, member *zip.File, isScript bool, target Target,
) error {
	opened, err := member.Open()
	if err != nil {
		return err
	}
	defer opened.Close()
	content := layer.Interruptible(ctx, opened)
	if !isScript {
		return tree.PutHashedFile(name, int64(member.Mode().Perm()), content)
	}

	const placeholder = "#!python"
	script := bufio.NewReader(content)
	if start, _ := script.Peek(len(placeholder)); string(start) != placeholder {
		return tree.PutFile(name, 0o755, script)
	}
	if _, err := script.ReadString('\n'); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return tree.PutFile(name, 0o755, io.MultiReader(strings.NewReader(target.shebang()+"\n"), script))
}

// addWheelEntryPoints writes the commands that a wheel's entry_points.txt declares, and returns their paths.
func addWheelEntryPoints(tree *layer.Tree, distInfo string, target Target) ([]string, error) {
	entryPoints, err := tree.ReadFile(distInfo + "/entry_points.txt")
	if err != nil {
		return nil, err
	}
	var commands []string
	for _, declaration := range scriptDeclarations(string(entryPoints)) {
		name, err := addEntryPoint(tree, target, declaration)
		if err != nil {
			return nil, err
		}
		if name != "" {
			commands = append(commands, name)
		}
	}
	return commands, nil
}

// writeRecord lists the files as they were installed, so that pip can uninstall them in a derived image.
func writeRecord(tree *layer.Tree, distInfo string, installed []string) error {
	record := distInfo + "/RECORD"
	var rows [][]string
	for _, name := range set.Sorted(installed, []string{record}) {
		relative, err := filepath.Rel(path.Dir(distInfo), name)
		if err != nil {
			return err
		}
		if name == record {
			// The record cannot hold its own hash.
			rows = append(rows, []string{relative, "", ""})
			continue
		}

		entry, _ := tree.Get(name)
		hash, err := entry.RecordHash()
		if err != nil {
			return err
		}
		rows = append(rows, []string{relative, hash, strconv.FormatInt(entry.Open().Size(), 10)})
	}

	var text bytes.Buffer
	if err := csv.NewWriter(&text).WriteAll(rows); err != nil {
		return err
	}
	tree.PutBytes(record, 0o644, text.Bytes())
	return nil
}

// RecordRow reads a file's content and returns its row in a wheel's RECORD: the name, the hash and the size.
func RecordRow(name string, content io.Reader) ([]string, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, content)
	if err != nil {
		return nil, err
	}
	return []string{name, layer.FormatRecordHash(hash), strconv.FormatInt(size, 10)}, nil
}
