package stack

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"stackbuild/internal/base/set"
)

// An MPISource is an mpi block: an MPI to compile from a tar archive.
type MPISource struct {
	Download
	Name, Version string
	// Configure holds the options for its configure script.
	Configure ConfigureOptions
	// Needs names libraries of the stack to compile it against.
	Needs []string
}

// LibrariesUsed names the libraries that the MPI is compiled against: those that it needs, and those that its
// options enable.
func (s MPISource) LibrariesUsed(libraries []Library) []string {
	return set.Sorted(s.Needs, s.Configure.enabledLibraries(libraries))
}

var (
	tarballSuffix = regexp.MustCompile(`\.(tar(\.(gz|bz2|xz|zst))?|tgz)$`)
	// mpiTarballName captures the MPI and its version. It also matches Debian's openmpi_4.1.4.orig.tar.xz.
	mpiTarballName   = regexp.MustCompile(`^(openmpi|mpich|mvapich)2?[-_](\d+(?:\.\d+)+)`)
	unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9._+-]|^[.+-]`)
)

// safeFileName replaces unusual characters, and a first character that would hide the file or start an option.
func safeFileName(name string) string {
	return unsafeInFileName.ReplaceAllString(name, "_")
}

func (d *decoder) decodeMPI(block *hcl.Block) MPISource {
	attributes := d.attributes(block, nil, "path", "url", "sha256", "configure", "release", "needs")
	if _, err := axisParsers[MPI](block.Labels[0]); err == nil {
		d.errorf(block.LabelRanges[0], "Name already taken",
			"%q is a packaged MPI. Choose another name for this one.", block.Labels[0])
	}

	name, constraint := SplitMPI(decodeOne(d, attributes["release"], parseMPI))
	source := MPISource{
		Name:      name,
		Version:   constraint.Prefix(),
		Configure: decodeList(d, attributes["configure"], parseConfigureOption),
		Needs:     set.Sorted(decodeList(d, attributes["needs"], parseMPINeed)),
	}
	download := d.decodeDownload(block, attributes, source.identifyFromFileName)
	download.FileName = safeFileName(download.FileName)
	source.Download = download
	return source
}

func parseMPINeed(text string) (string, error) {
	if strings.EqualFold(text, NeedCUDA) {
		return "", errors.New(`add "--with-cuda" to configure instead`)
	}
	return parseText(text)
}

// identifyFromFileName checks the archive's name, and takes from it what the release attribute did not give.
func (s *MPISource) identifyFromFileName(fileName string) error {
	if !tarballSuffix.MatchString(fileName) {
		return fmt.Errorf("%q is not a tar archive; give the release's .tar.gz, .tar.bz2 or .tar.xz", fileName)
	}
	if s.Version != "" {
		return nil
	}

	match := mpiTarballName.FindStringSubmatch(strings.ToLower(fileName))
	if match == nil {
		return fmt.Errorf(`%q does not show which MPI it holds; add release = "openmpi==4.1.4"`, fileName)
	}
	s.Name = cmp.Or(s.Name, match[1])
	s.Version = match[2]
	return nil
}
