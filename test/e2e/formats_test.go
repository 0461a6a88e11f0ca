//go:build e2e

package e2e

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/image/squashfs"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// The tests of this file that are not parallel change the working directory or the environment.

func TestSIFAndSquashfsFilesAreReproducible(t *testing.T) {
	s := harness.NewSample(t)
	source := s.OpenImage(t, "images", "")
	for _, form := range []oci.Form{oci.SIF, oci.Squashfs} {
		t.Run(form.Extension(), func(t *testing.T) {
			name := "sample" + form.Extension()
			first := s.Pack(t, source, form, name)

			t.Setenv("SOURCE_DATE_EPOCH", "1")
			t.Setenv("TZ", "Pacific/Kiritimati")
			previous := runtime.GOMAXPROCS(7)
			defer runtime.GOMAXPROCS(previous)
			check.Equal(t, s.Pack(t, source, form, name), first)

			reference := oci.Reference{Form: form, Location: name}.String()
			s.ExpectSameImage(t, reference)
			written := harness.OpenReference(t, reference)
			check.Equal(t, written.MadeFrom(), source.Descriptor.Digest)
			check.Equal(t, written.Config.Config.Labels[abi.ManifestLabel], s.ManifestLabel)
		})
	}

	// The formats' own tools can read the files.
	s.Convert(t, `apptainer inspect sample.sif >labels`)
	check.Contains(t, s.Read("labels"), abi.ManifestLabel+": "+s.ManifestLabel)
	s.Convert(t, `unsquashfs -lls sample.sqsh >listing`)
	check.Contains(t, s.Read("listing"), "drwxrwxrwt root/root")
}

// stackbuild's own reader ignores some of what its writer stores, such as link counts and pipes.
func TestUnsquashfsRestoresWhatWasPacked(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	m.Convert(t, `
		mkdir -p before/tree/{empty,many}
		cd before/tree
		seq 200000 >blocks
		touch nothing $(seq -f many/%0100g 1000)
		ln blocks many/hard
		ln -s ../blocks many/soft
		mkfifo pipe
		chmod 1770 empty
		tar -cf ../../layer.tar -C .. tree`)
	source := harness.OpenReference(t, harness.WriteRawImage(t, []byte(m.Read("layer.tar"))))
	m.Pack(t, source, oci.Squashfs, "tree.sqsh")

	m.Convert(t, `
		unsquashfs -quiet -no-progress -d after tree.sqsh
		list() { find "$1/tree" -printf '%P %y %m %n %Ts %l\n' | sort; }
		diff <(list before) <(list after)
		cmp before/tree/blocks after/tree/many/hard`)
}

// expectConversionIsRead runs a script that converts the sample to FILE, and reads the result: with its prefix,
// without it, and cut in half.
func expectConversionIsRead(t *testing.T, s harness.Sample, prefix, file, script string) {
	t.Helper()
	s.Convert(t, strings.ReplaceAll(script, "FILE", file))
	s.ExpectSameImage(t, prefix+file)
	s.Start(t, "inspect", file).Expect(0, "3.8.19")

	if check.Must(os.Stat(s.Path(file))).IsDir() {
		return
	}
	whole := s.Read(file)
	s.Write(t, "cut", whole[:len(whole)/2])
	s.Start(t, "inspect", prefix+"cut").Expect(errkind.ExitUsage, "is corrupt")
}

func TestOCIImagesFromSkopeoAreRead(t *testing.T) {
	s := harness.NewSample(t)
	expectConversionIsRead(t, s, "oci:", "gzip-layers",
		"copy --dest-compress-format gzip --dest-force-compress-format oci:images:sample oci:FILE:a")
	expectConversionIsRead(t, s, "oci-archive:", "oci.tar", "copy oci:images:sample oci-archive:FILE:team/sample:1")
	s.Start(t, "inspect", "oci.tar:team/sample:1").Expect(0)
}

func TestDockerArchivesFromSkopeoAreRead(t *testing.T) {
	s := harness.NewSample(t)
	expectConversionIsRead(t, s, "docker-archive:", "docker.tar", "copy oci:images:sample docker-archive:FILE:sample:1")
	expectConversionIsRead(t, s, "docker-archive:", "docker.tgz", "gzip -1 <docker.tar >FILE")
	s.Start(t, "inspect", "docker-archive:docker.tar:sample:1").Expect(0)
	s.Start(t, "inspect", "docker-archive:docker.tar:other").Expect(errkind.ExitUsage, "sample:1")
}

func TestSIFFilesFromApptainerAreRead(t *testing.T) {
	s := harness.NewSample(t)
	expectConversionIsRead(t, s, "sif:", "sample.sif", "apptainer -q build FILE oci:images")

	opened := harness.OpenReference(t, s.Path("sample.sif"))
	check.Equal(t, opened.Config.Config.Labels[abi.ManifestLabel], s.ManifestLabel)
	check.Equal(t, opened.Descriptor.Digest, digest.FromString(s.Read("sample.sif")))

	const descriptorCountOffset = 88
	absurd := []byte(s.Read("sample.sif"))
	binary.LittleEndian.PutUint64(absurd[descriptorCountOffset:], 1<<40)
	s.Start(t, "inspect", s.Write(t, "absurd.sif", string(absurd))).Expect(errkind.ExitUsage, "past the limit")
}

func TestSquashfsFilesAreReadWithEveryCompression(t *testing.T) {
	s := harness.NewSample(t)
	// This is where enroot keeps an image's environment.
	s.Write(t, "root/etc/environment", "PATH=/bin\nSAMPLE="+harness.SampleValue+"\n")
	s.Convert(t, `ln root/data/noise root/data/hard-link; mkfifo root/data/pipe`)
	s.Files["/data/hard-link"] = s.Files["/data/noise"]

	const mksquashfs = "mksquashfs root FILE -quiet -no-progress "
	for file, options := range map[string]string{
		"gzip.sqsh":   "-b 4K",
		"zstd.sqsh":   "-comp zstd -Xcompression-level 3 -b 1M -always-use-fragments",
		"xz.sqsh":     "-comp xz",
		"lz4.sqsh":    "-comp lz4 -no-fragments",
		"lzo.sqsh":    "-comp lzo",
		"enroot.sqsh": "-comp lzo -noD -all-root",
	} {
		t.Run(file, func(t *testing.T) {
			expectConversionIsRead(t, s, "squashfs:", file, mksquashfs+options)
		})
	}
}

func TestUnsupportedFormatsAreRefused(t *testing.T) {
	t.Parallel()
	s := harness.NewSample(t)
	s.Convert(t, `
		mksquashfs root xz.sqsh -quiet -no-progress -comp xz
		mksquashfs root bcj.sqsh -quiet -no-progress -comp xz -Xbcj x86`)

	s.Start(t, "inspect", "sif:xz.sqsh").Expect(errkind.ExitUsage, "not a SIF")
	s.Start(t, "inspect", "root").Expect(errkind.ExitUsage, "not an image")
	s.Start(t, "build", "--to", "oras:a.sif", "mxnet2-cpu.hcl").Expect(errkind.ExitUsage, "cannot write")
	s.Run(t, "bcj.sqsh", "sh").Expect(errkind.ExitUsage, "-Xbcj")
}

func TestACorruptSquashfsIsReportedAsCorrupt(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	// The tables are not compressed, so that a changed byte reaches the parser.
	m.Convert(t, `
		mkdir -p tiny/ab/cd
		seq 2000 >tiny/ab/file
		ln tiny/ab/file tiny/hard
		ln -s link tiny/link
		mksquashfs tiny tiny.sqsh -quiet -no-progress -noI -nopad -b 4K -comp zstd`)
	original := []byte(m.Read("tiny.sqsh"))
	check.NoError(t, readSquashfs(t, original))

	// In a directory's entry, the name follows its length minus one.
	entryName := []byte("\x01\x00cd")
	escaping := bytes.Replace(original, entryName, []byte("\x01\x00.."), 1)
	check.Contains(t, fmt.Sprint(readSquashfs(t, escaping)), "points outside")

	// An entry starts, 8 bytes before its name, with its inode's offset. The superblock has the root's.
	rootOffset := original[32:34]
	looped := slices.Clone(original)
	copy(looped[bytes.Index(looped, entryName)-6:], rootOffset)
	check.Contains(t, fmt.Sprint(readSquashfs(t, looped)), "form a loop")

	for i, right := range original {
		for _, wrong := range []byte{0, right + 1, 0xff} {
			changed := slices.Clone(original)
			changed[i] = wrong
			err := readSquashfs(t, changed)
			blamesTheFile := errors.As(err, new(squashfs.CorruptError)) || errkind.ExitStatus(err) == errkind.ExitUsage
			if err != nil && !blamesTheFile {
				t.Errorf("with byte %d as %d: %v", i, wrong, err)
			}
		}
	}
}

// readSquashfs reads one file of the tiny file system, and then all of it.
func readSquashfs(t *testing.T, data []byte) error {
	root, err := squashfs.Open(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	if err != nil {
		return err
	}
	_, err = root.ReadFile("/ab/file", 1<<20)
	return errors.Join(err, root.WriteTar(t.Context(), io.Discard))
}

// The samples have no downloads, so each is read as far as the first of those.
func TestBundlesOfEarlierReleasesStillOpen(t *testing.T) {
	t.Parallel()
	bundles := harness.Glob(harness.RepositoryPath("testdata/formats/*/sample.bundle.tar"))
	if len(bundles) == 0 {
		t.Fatal("there are no samples")
	}
	for _, bundle := range bundles {
		harness.NewMachine(t).WithoutIndexes().Start(t, "build", "--bundle", bundle).
			Expect(errkind.ExitEnvironment, "is not in the state directory")
	}
}
