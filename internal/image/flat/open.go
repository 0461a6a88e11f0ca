// Package flat reads and writes the forms of an image that have no layers: Apptainer's SIF files and the squashfs
// files of enroot.
//
// Both are one squashfs, which a SIF file wraps in a header. What an OCI image has in its configuration, they have in
// files that the runtime reads. [Open] turns those files back into a configuration. [Pack] merges an image's
// layers into a squashfs, and adds those files.
package flat

import (
	"bytes"
	"context"
	"debug/elf"
	"io"
	"os"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/image/localfile"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/image/squashfs"
)

var mediaTypes = map[oci.Form]string{
	oci.SIF:      "application/vnd.sylabs.sif.layer.v1.sif",
	oci.Squashfs: "application/vnd.squashfs",
}

// Open opens a SIF file or a squashfs, as an image of one layer.
// The cache, which may be nil, keeps the file's digest for as long as the file does not change.
func Open(ctx context.Context, reference oci.Reference, cache oci.Cache) (*oci.Image, error) {
	file, size, err := localfile.OpenInput(reference.Location)
	if err != nil {
		return nil, err
	}
	image, err := load(ctx, file, size, reference, cache)
	if err != nil {
		file.Close()
		return nil, err
	}
	return image, nil
}

// load reads the configuration out of an opened file, and hashes the file.
func load(ctx context.Context, file *os.File, size int64, reference oci.Reference, cache oci.Cache) (*oci.Image, error) {
	filesystem, err := openFilesystem(file, size, reference)
	if err != nil {
		return nil, err
	}
	env, err := readEnvironment(filesystem, reference.Form)
	if err != nil {
		return nil, err
	}
	command, err := readCommand(filesystem)
	if err != nil {
		return nil, err
	}
	labels, err := readLabels(filesystem)
	if err != nil {
		return nil, err
	}

	// Neither form carries a digest, and nothing less than the whole file identifies its content.
	hash, err := hashFile(ctx, file, cache, time.Now())
	if err != nil {
		return nil, err
	}
	descriptor := ocispec.Descriptor{MediaType: mediaTypes[reference.Form], Digest: hash, Size: size}

	return &oci.Image{
		Descriptor: descriptor,
		Manifest:   ocispec.Manifest{Layers: []ocispec.Descriptor{descriptor}},
		Config: ocispec.Image{
			Platform: oci.SpecPlatform(platformOf(filesystem)),
			Config:   ocispec.ImageConfig{Env: env.Exported(), Cmd: command, Labels: labels},
			RootFS:   ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{hash}},
		},
		Source:       fileSource{file: file},
		Closer:       file,
		Filesystem:   filesystem,
		Undetermined: env.Undetermined(),
	}, nil
}

// platformOf goes by the shell or else the dynamic loader, as the audit does, because a squashfs states no platform.
func platformOf(filesystem *squashfs.FS) platform.Platform {
	const maxShellSize = 16 << 20
	// A shell that cannot be read tells nothing.
	content, _ := filesystem.ReadFile("/bin/sh", maxShellSize)
	if shell, err := elf.NewFile(bytes.NewReader(content)); err == nil {
		if p, isKnown := platform.OfMachine(shell.Machine); isKnown {
			return p
		}
	}
	for _, p := range platform.All() {
		if filesystem.IsFile(p.Loader) {
			return p
		}
	}
	return platform.Default
}

func openFilesystem(file *os.File, size int64, reference oci.Reference) (*squashfs.FS, error) {
	if reference.Form != oci.SIF {
		return squashfs.Open(io.NewSectionReader(file, 0, size))
	}
	partition, err := rootPartition(file, size, reference)
	if err != nil {
		return nil, err
	}
	return squashfs.Open(partition)
}

// A fileSource is an [oci.Source] whose only blob is the whole file.
type fileSource struct {
	file *os.File
}

func (s fileSource) OpenBlob(_ context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(s.file, 0, blob.Size)), nil
}
