package resolve

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/base/redact"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/index"
)

// maxMetadataSize limits a wheel's METADATA, most of which is its description.
const maxMetadataSize = 16 << 20

// A directPackage is a wheel or a source that comes from a URL, a path or a git repository.
type directPackage struct {
	file     lock.File
	metadata sdist.Metadata
}

// wheelName returns the name of the file if it is a wheel, and otherwise "".
func (d directPackage) wheelName() string {
	if d.file.Kind != lock.Wheel {
		return ""
	}
	return d.file.FileName
}

// serves reports whether the package also satisfies the requirement that led to another. It does if the two have the
// same content, or if the other is only whatever the default branch of the same repository has.
func (d directPackage) serves(other directPackage) bool {
	if d.file.Subdirectory != other.file.Subdirectory {
		return false
	}
	theirs := parseOrigin(other.file.URL)
	takesAnyCommit := theirs.isGit() && other.file.Revision == defaultRevision
	return d.file.SHA256 == other.file.SHA256 || takesAnyCommit && theirs.isSamePlace(parseOrigin(d.file.URL))
}

// defaultRevision is recorded for a requirement on a repository that names no revision.
const defaultRevision = "HEAD"

// fetchDirect pins the file of a requirement on a URL, and reads its metadata.
func (s *wheelSolver) fetchDirect(ctx context.Context, wanted pendingURL) (directPackage, error) {
	file, err := s.locateDirect(ctx, wanted)
	if err != nil {
		return directPackage{}, err
	}
	if file.Kind == lock.Sdist && !s.allowsSources() {
		return directPackage{}, unavailable(file.Name, "%s is a source, and only a wheel will do here",
			cmp.Or(file.Name, file.FileName))
	}
	key := strings.Join([]string{file.Name, file.Address, file.Revision, file.Subdirectory, file.SHA256}, " ")
	file, err = s.completed.Get(key, func() (lock.File, error) { return s.backend.complete(ctx, file) })
	if err != nil {
		return directPackage{}, err
	}

	var metadata sdist.Metadata
	if file.Kind == lock.Wheel {
		metadata, err = s.readWheel(ctx, file)
	} else {
		metadata, err = s.readSource(ctx, file, s.request.Python)
		file.Metadata = &metadata
	}
	if err != nil {
		return directPackage{}, err
	}
	if file.Name != "" && file.Name != metadata.Name {
		return directPackage{}, unavailable(file.Name, "the URL of %s has the package %s; correct the name or the URL",
			file.Name, metadata.Name)
	}

	file.Name = metadata.Name
	file.Version = metadata.Version
	file.From = lock.FromPackage + file.Name
	if !s.allowsHash(file) && !parseOrigin(file.URL).isGit() {
		return directPackage{}, s.hashError(file)
	}
	return directPackage{file: file, metadata: metadata}, nil
}

// locateDirect returns the file that a requirement names. It has a hash only if the requirement or a pin gives one.
func (s *wheelSolver) locateDirect(ctx context.Context, wanted pendingURL) (lock.File, error) {
	written := parseOrigin(wanted.URL)
	address, isListed := s.options.Addresses[wanted.URL]
	if !isListed {
		address = wanted.URL
	}
	file := lock.File{
		FileName:     written.fileName(),
		Kind:         lock.Sdist,
		Name:         cmp.Or(wanted.Name, written.egg),
		SHA256:       written.sha256,
		Address:      parseOrigin(address).place,
		URL:          redact.StoredURL(written.place),
		Subdirectory: written.subdirectory,
	}
	if wheel, isWheel := version.ParseWheelName(file.FileName); isWheel {
		file.Kind = lock.Wheel
		file.Name = cmp.Or(file.Name, wheel.Package)
	}
	label := cmp.Or(file.Name, file.FileName)
	file.From = lock.FromPackage + label

	switch {
	case written.isLocal() && !isListed && !wanted.isTrusted:
		return file, unavailable(file.Name, "a downloaded package requires %s from a path on this machine; "+
			"say where %[1]s comes from with an override", label)
	case !strings.Contains(file.Address, "://"):
		return file, errkind.Usage("%s is required from the path %s; list it among the stack's own requirements",
			label, file.URL)
	case file.Subdirectory != "" && !filepath.IsLocal(file.Subdirectory):
		return file, errkind.Usage("the subdirectory %q is not inside %s; correct it", file.Subdirectory, file.URL)
	}

	if written.isGit() {
		return s.locateCommit(ctx, file, written)
	}
	return s.withPinnedHash(file), nil
}

// locateCommit completes the address of a file with the pinned commit, or else the one that the revision now names.
func (s *wheelSolver) locateCommit(ctx context.Context, file lock.File, written origin) (lock.File, error) {
	file.Revision = cmp.Or(written.revision, defaultRevision)
	commit, err := s.commitOf(ctx, file)
	if errors.Is(err, index.ErrNotFound) {
		return file, errkind.Usage("%s has no branch, tag or commit %q; correct the requirement, or push it",
			file.URL, file.Revision)
	}
	if err != nil {
		return file, fmt.Errorf("fetch %s: %w", cmp.Or(file.Name, file.FileName), err)
	}

	file.Version, err = s.versionOf(ctx, file, commit)
	if err != nil {
		return file, fmt.Errorf("read the tags of %s: %w", cmp.Or(file.Name, file.FileName), err)
	}

	if strings.EqualFold(file.Revision, commit) {
		file.Revision = ""
	}
	file.FileName = commit + ".tar"
	file.URL += "@" + commit
	file.Address += "@" + commit
	// Only stackbuild makes this archive, so a hash in the requirement cannot be about it.
	file.SHA256 = ""
	return s.withPinnedHash(file), nil
}

func (s *wheelSolver) commitOf(ctx context.Context, file lock.File) (string, error) {
	for _, pin := range s.pins {
		pinned := parseOrigin(pin.URL)
		if pinned.place == file.URL && pin.Revision == file.Revision && pin.Subdirectory == file.Subdirectory {
			return pinned.revision, nil
		}
	}
	return s.commits.Get(file.Address+" "+file.Revision, func() (string, error) {
		return s.backend.resolveCommit(ctx, strings.TrimPrefix(file.Address, index.GitPrefix), file.Revision)
	})
}

// versionOf returns the version for a build that would ask git for one, as a step has no repository.
// A pinned commit keeps its version, whatever has been tagged since.
func (s *wheelSolver) versionOf(ctx context.Context, file lock.File, commit string) (string, error) {
	for _, pin := range s.pins {
		if pin.URL == file.URL+"@"+commit && pin.Subdirectory == file.Subdirectory {
			return pin.Version, nil
		}
	}
	return s.commitVersions.Get(file.Address+" "+commit, func() (string, error) {
		return s.backend.versionOfCommit(ctx, strings.TrimPrefix(file.Address, index.GitPrefix), commit)
	})
}

// withPinnedHash returns a file with the hash and size of an earlier pin of its URL, unless the user asks for another.
func (s *wheelSolver) withPinnedHash(file lock.File) lock.File {
	for _, pin := range s.pins {
		isStillWanted := (file.SHA256 == "" || file.SHA256 == pin.SHA256) && s.allowsHash(pin)
		if pin.URL == file.URL && isStillWanted {
			file.SHA256 = pin.SHA256
			file.Size = pin.Size
		}
	}
	return file
}

// readWheel returns the metadata of a wheel.
func (r *Resolver) readWheel(ctx context.Context, file lock.File) (sdist.Metadata, error) {
	path, err := r.backend.download(ctx, file)
	if err != nil {
		return sdist.Metadata{}, err
	}
	core, err := readCoreMetadata(path)
	if err != nil {
		return sdist.Metadata{}, errkind.Usage("%s is not a wheel: %v; correct the requirement", file.URL, err)
	}
	return sdist.Metadata{
		Name:     version.PackageName(core.Name),
		Version:  core.Version,
		Python:   core.Python,
		Requires: core.Requires,
		Extras:   core.Extras,
	}, nil
}

func readCoreMetadata(wheelPath string) (sdist.CoreMetadata, error) {
	archive, err := zip.OpenReader(wheelPath)
	if err != nil {
		return sdist.CoreMetadata{}, err
	}
	defer archive.Close()

	position := slices.IndexFunc(archive.File, func(member *zip.File) bool {
		isMetadata := strings.HasSuffix(member.Name, ".dist-info/METADATA") && strings.Count(member.Name, "/") == 1
		return isMetadata && member.UncompressedSize64 <= maxMetadataSize
	})
	if position < 0 {
		return sdist.CoreMetadata{}, errors.New("it has no METADATA")
	}
	data, err := fs.ReadFile(archive, archive.File[position].Name)
	return sdist.ParseCoreMetadata(data), err
}
