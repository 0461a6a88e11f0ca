package flat

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/image/squashfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type member struct {
	tar.Header
	content string
}

func file(name, content string) member {
	return member{Header: tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(content))}, content: content}
}

// special returns a member without content, such as a link.
func special(tarType byte, name, target string) member {
	return member{Header: tar.Header{Typeflag: tarType, Name: name, Linkname: target}}
}

func withMode(m member, mode int64, owner int) member {
	m.Mode = mode
	m.Uid = owner
	return m
}

// imageOf returns an image with uncompressed layers, as if the user had named it.
func imageOf(t *testing.T, layers ...[]member) *oci.Image {
	t.Helper()
	blobs := oci.Blobs(t.TempDir())
	var written []oci.Layer
	for _, members := range layers {
		var buffer bytes.Buffer
		writer := tar.NewWriter(&buffer)
		for _, m := range members {
			check(t, writer.WriteHeader(&m.Header))
			_, err := io.WriteString(writer, m.content)
			check(t, err)
		}
		check(t, writer.Close())
		blob, err := blobs.WriteBytes(ocispec.MediaTypeImageLayer, buffer.Bytes())
		check(t, err)
		written = append(written, oci.Layer{Blob: blob, DiffID: blob.Digest})
	}

	manifest, err := blobs.WriteImage(platform.Default, written, ocispec.ImageConfig{}, nil)
	check(t, err)
	image, err := blobs.Load(manifest)
	check(t, err)
	image.Reference = oci.Reference{Form: oci.Layout, Location: string(blobs)}
	return image
}

// packed writes an image as a squashfs, and returns the file's path.
func packed(t *testing.T, image *oci.Image) (string, error) {
	t.Helper()
	target := oci.Reference{Form: oci.Squashfs, Location: filepath.Join(t.TempDir(), "image.sqsh")}
	written, err := Pack(t.Context(), image, target)
	if err != nil {
		return "", err
	}
	return target.Location, written.Commit()
}

// listMerged writes an image's merged layers as a squashfs, and lists that.
func listMerged(t *testing.T, image *oci.Image) []string {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "merged.sqsh"))
	check(t, err)
	defer output.Close()
	root, err := mergeLayers(t.Context(), image, squashfs.NewWriter(output, 0))
	check(t, err)
	_, err = root.writer.Finish(t.Context(), root.tree)
	check(t, err)
	return listSquashfs(t, output.Name())
}

// listSquashfs returns the entries of a file as sorted lines of "NAME MODE CONTENT-OR-LINK".
func listSquashfs(t *testing.T, path string) []string {
	t.Helper()
	image, err := Open(t.Context(), oci.Reference{Form: oci.Squashfs, Location: path}, nil)
	check(t, err)
	defer image.Close()
	var lines []string
	check(t, image.WalkLayer(t.Context(), 0, func(m oci.Member) error {
		data, err := io.ReadAll(m.Content)
		lines = append(lines, fmt.Sprintf("%s %o %s%s", m.Path[1:], m.Header.Mode, m.Header.Linkname, data))
		return err
	}))
	slices.Sort(lines)
	return lines
}

func TestLayersMergeAsInAContainer(t *testing.T) {
	for name, test := range map[string]struct {
		lower, upper []member
		want         []string
	}{
		"a whiteout": {
			lower: []member{file("a/b/c", "1"), file("a/d", "2")},
			upper: []member{file("a/.wh.b", "")},
			want:  []string{"a 755 ", "a/d 0 2"},
		},
		"an opaque directory spares its own layer": {
			lower: []member{file("a/old", "1"), file("a/sub/old", "2")},
			upper: []member{file("a/sub/new", "3"), file("a/.wh..wh..opq", ""), file("a/late", "4")},
			want:  []string{"a 755 ", "a/late 0 4", "a/sub 755 ", "a/sub/new 0 3"},
		},
		"a file over a directory, and the reverse": {
			lower: []member{file("a/b", "1"), file("c", "2")},
			upper: []member{file("a", "3"), withMode(special(tar.TypeDir, "c/", ""), 0o1777, 0)},
			want:  []string{"a 0 3", "c 1777 "},
		},
		"a hard link outlives its first name": {
			lower: []member{file("a", "old"), special(tar.TypeLink, "b", "a"), special(tar.TypeLink, "c", "a")},
			upper: []member{file("a", "new")},
			want:  []string{"a 0 new", "b 0 old", "c 0 b"},
		},
		"a file is written through a link, inside the root": {
			lower: []member{special(tar.TypeSymlink, "lib", "../../usr/lib")},
			upper: []member{file("lib/a", "1")},
			want:  []string{"lib 777 ../../usr/lib", "usr 755 ", "usr/lib 755 ", "usr/lib/a 0 1"},
		},
		"only root's programs stay setuid, and devices go": {
			lower: []member{withMode(file("root", "1"), 0o4750, 0), withMode(file("user", "2"), 0o4750, 1000)},
			upper: []member{special(tar.TypeChar, "null", "")},
			want:  []string{"root 4750 1", "user 750 2"},
		},
	} {
		got := listMerged(t, imageOf(t, test.lower, test.upper))
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestLayersThatCannotMergeAreRefused(t *testing.T) {
	for want, members := range map[string][]member{
		"not a directory":     {special(tar.TypeSymlink, "loop", "loop"), file("loop/a", "")},
		"which is missing":    {special(tar.TypeLink, "a", "missing")},
		"points outside":      {file("../a", "")},
		"limit of 256 bytes":  {file(strings.Repeat("a", 257), "")},
		"limit of 4095 bytes": {special(tar.TypeSymlink, "a", strings.Repeat("b/", 2048))},
	} {
		_, err := packed(t, imageOf(t, members))
		if errkind.ExitStatus(err) != errkind.ExitUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a usage error with %q", err, want)
		}
	}
}

func TestMountPointsAreAddedOnlyWhereMissing(t *testing.T) {
	image := imageOf(t, []member{file("etc/hosts", "mine"), special(tar.TypeSymlink, "home", "users")})
	path, err := packed(t, image)
	check(t, err)
	lines := listSquashfs(t, path)
	for _, want := range []string{"etc/hosts 0 mine", "home 777 users", "etc/resolv.conf 644 ", "var/tmp 1777 "} {
		if !slices.Contains(lines, want) {
			t.Errorf("%q is not in %q", want, lines)
		}
	}
}

func TestAHiddenFileLeavesNoTrace(t *testing.T) {
	// Both are too short to be compressed.
	const secret, kept = "the secret", "what is kept"
	image := imageOf(t,
		[]member{file("a", kept), file("key", secret), file("z", kept), file("last", strings.Repeat(secret, 2))},
		[]member{file(".wh.key", ""), file("last", "")})
	path, err := packed(t, image)
	check(t, err)
	content, err := os.ReadFile(path)
	check(t, err)
	if bytes.Contains(content, []byte(secret)) || bytes.Count(content, []byte(kept)) != 2 {
		t.Errorf("the file holds %q", content)
	}
}
