package stack

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"stackbuild/internal/base/set"
)

// A Library is a library block: a native library to compile from source and install in the image.
type Library struct {
	Name string
	// Version is "" if neither the block nor the archive's name gives one.
	Version string
	// Dir is set if the source is a directory, and Archive otherwise.
	Dir     *Copy
	Archive Download
	// Subdir is the directory of the source that holds the project.
	Subdir  string
	Patches []Patch

	// BuildSystem is "" if it is to be detected from the source's files.
	BuildSystem string
	// Configure holds the options for the configure script or for CMake.
	Configure ConfigureOptions
	// Make and Install hold the targets and variables for compiling and for installing.
	Make, Install []string
	// Env is set while the library is compiled.
	Env map[string]string

	// Needs names other libraries, [NeedMPI] and [NeedCUDA]. It includes those that Configure enables.
	Needs []string
	// Conda holds the packages that it links against, which stay in the image.
	Conda []string
	// BuildConda holds the programs and headers that only its compile needs.
	BuildConda []string
	// Replaces names more conda packages that it takes the place of, besides those of its own name.
	Replaces []string
	Location string
}

// These stand for the cell's MPI and for CUDA's headers and run time among a library's needs.
const (
	NeedMPI  = "mpi"
	NeedCUDA = "cuda"
)

// LibraryAttribute followed by a library's name refers to its block in a call of [Settings.Location].
const LibraryAttribute = "library/"

const maxLibraries = 16

// NeedsMPI reports whether the library itself is compiled against the cell's MPI.
func (l Library) NeedsMPI() bool { return slices.Contains(l.Needs, NeedMPI) }

// NeedsCUDA reports whether the library itself is compiled against CUDA.
func (l Library) NeedsCUDA() bool { return slices.Contains(l.Needs, NeedCUDA) }

// Stem returns the library's name in lower case and without "lib", as "fabric" for libfabric.
func (l Library) Stem() string { return strings.TrimPrefix(strings.ToLower(l.Name), "lib") }

// Features lists the words by which an option such as --with-hwloc may refer to the library.
func (l Library) Features() []string {
	stem := l.Stem()
	if stem == "fabric" {
		return []string{"libfabric", "ofi"}
	}
	return []string{stem, "lib" + stem}
}

// Library returns the stack's library block of the given name.
func (s *Settings) Library(name string) (Library, bool) {
	for _, library := range s.Libraries {
		if library.Name == name {
			return library, true
		}
	}
	return Library{}, false
}

// decodeLibraries decodes library blocks, checks their needs, and sorts them by name.
func (d *decoder) decodeLibraries(blocks hcl.Blocks) []Library {
	blocks = d.uniqueBlocks(blocks)
	if len(blocks) > maxLibraries {
		d.errorf(blocks[maxLibraries].DefRange, "Too many libraries",
			"A stack may have %d, as each is a layer. Take some from conda-forge, with conda = [...].", maxLibraries)
		return nil
	}

	var libraries []Library
	for _, block := range blocks {
		libraries = append(libraries, d.decodeLibrary(block))
	}
	for i, library := range libraries {
		libraries[i].Needs = set.Sorted(library.Needs, impliedNeeds(library, libraries))
	}
	d.checkNeeds(blocks, libraryGraph(libraries), "a library")
	slices.SortFunc(libraries, func(a, b Library) int { return strings.Compare(a.Name, b.Name) })
	return libraries
}

func (d *decoder) decodeLibrary(block *hcl.Block) Library {
	attributes := d.attributes(block, nil, "path", "url", "sha256", "version", "subfolder", "include", "patches",
		"build", "configure", "make", "install", "env", "needs", "conda", "build_conda", "replaces")
	library := Library{
		Name:        d.blockName(block),
		Version:     decodeOne(d, attributes["version"], parseLibraryVersion),
		Subdir:      decodeOne(d, attributes["subfolder"], parseSubdirectory),
		Patches:     decodeList(d, attributes["patches"], d.readPatch),
		BuildSystem: decodeOne(d, attributes["build"], parseBuildSystem),
		Configure:   decodeList(d, attributes["configure"], parseConfigureOption),
		Make:        decodeList(d, attributes["make"], parseMakeArgument),
		Install:     decodeList(d, attributes["install"], parseMakeArgument),
		Env:         d.decodeMap(attributes["env"], checkEnvName),
		Needs:       set.Sorted(decodeList(d, attributes["needs"], parseLibraryNeed)),
		Conda:       set.Sorted(decodeList(d, attributes["conda"], parseLibraryConda)),
		BuildConda:  set.Sorted(decodeList(d, attributes["build_conda"], parseConda)),
		Replaces:    set.Sorted(decodeList(d, attributes["replaces"], parseReplacedPackage)),
		Location:    location(block.DefRange),
	}
	d.decodeLibrarySource(block, attributes, &library)

	switch name := strings.ToLower(library.Name); {
	case name == NeedMPI || slices.Contains(MPINames, name):
		d.errorf(block.LabelRanges[0], "Not a library", "Compile an MPI with an mpi block, and name that in the stack.")
	case isChosenByAxis(name):
		d.errorf(block.LabelRanges[0], "Not a library", "%s is chosen by an axis of the stack. Set it there.", name)
	case name == NeedCUDA:
		d.errorf(block.LabelRanges[0], "Name already taken", "In needs, %q means CUDA. Choose another name.", NeedCUDA)
	}
	if len(library.Configure) > 0 && (library.BuildSystem == "make" || library.BuildSystem == "headers") {
		d.errorf(attributes["configure"].NameRange, "Nothing to configure",
			"Only autotools and CMake take these options. Give make its variables in make = [...].")
	}
	return library
}

// versionInFileName captures the version in names such as libfabric-1.22.0, v2.5 and hdf5_1.10.8+repack1.orig.
var versionInFileName = regexp.MustCompile(`(?:^|[-_])v?(\d+(?:\.\d+)+(?:rc\d+)?)`)

// decodeLibrarySource decodes the path or url of a library, and takes its version from there if it has none.
func (d *decoder) decodeLibrarySource(block *hcl.Block, attributes hcl.Attributes, library *Library) {
	path := decodeOne(d, attributes["path"], parseText)
	if d.isDirectory(path) && attributes["url"] == nil {
		library.Dir = new(d.newCopy(path, library.Location))
		library.Dir.To = ExtensionSource
		library.Dir.Include = decodeList(d, attributes["include"], parseFilePattern)
		if attributes["sha256"] != nil {
			d.errorf(attributes["sha256"].NameRange, "Nothing to check",
				"Only an archive has a sha256. Remove this line.")
		}
		return
	}

	library.Archive = d.decodeDownload(block, attributes, func(fileName string) error {
		if tarballSuffix.MatchString(fileName) {
			return nil
		}
		if _, err := os.Stat(d.resolvePath(path)); path != "" && err != nil {
			return fmt.Errorf("there is no %s; a path is relative to its stack file", d.resolvePath(path))
		}
		return fmt.Errorf("%q is not a tar archive; give the release's .tar.gz, .tar.bz2 or .tar.xz, "+
			"or the path of a directory", fileName)
	})
	library.Archive.FileName = safeFileName(library.Archive.FileName)
	if match := versionInFileName.FindStringSubmatch(library.Archive.FileName); match != nil && library.Version == "" {
		library.Version = match[1]
	}
	if attributes["include"] != nil && !d.failed() {
		d.errorf(attributes["include"].NameRange, "Nothing to include",
			"Only a source that is a directory has ignored files. Remove this line.")
	}
}

// writeLibrary identifies an archive by its name and checksum, so that no URL is published.
func writeLibrary(body *hclwrite.Body, library Library) {
	if library.Dir != nil {
		setText(body, "path", library.Dir.Source)
		setList(body, "include", library.Dir.Include, cty.StringVal)
	} else {
		setText(body, "path", library.Archive.FileName)
		setText(body, "sha256", library.Archive.SHA256)
	}
	setText(body, "version", library.Version)
	setText(body, "subfolder", library.Subdir)
	setList(body, "patches", library.Patches, patchName)
	setText(body, "build", library.BuildSystem)
	setList(body, "configure", library.Configure, cty.StringVal)
	setList(body, "make", library.Make, cty.StringVal)
	setList(body, "install", library.Install, cty.StringVal)
	setMap(body, "env", library.Env)
	setList(body, "needs", library.Needs, cty.StringVal)
	setList(body, "conda", library.Conda, cty.StringVal)
	setList(body, "build_conda", library.BuildConda, cty.StringVal)
	setList(body, "replaces", library.Replaces, cty.StringVal)
}
