package stack

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"stackbuild/internal/abi/extension"
	"stackbuild/internal/abi/frameworks"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/textfile"
	"stackbuild/internal/base/version"
	"stackbuild/internal/stack/depfile"
)

// An Extension is an extension block: a Python package to compile against the framework.
type Extension struct {
	Name string
	// Source is the canonical form of the source. It holds no password.
	Source string
	// Sdist has a name if the source is on an index.
	Sdist version.Requirement
	// Dir is set if the source is a directory.
	Dir *Copy
	// Archive is the source otherwise: a tar archive, or a git commit, whose URL starts with git+.
	Archive Download
	// Subdir is the directory of the source that holds the package.
	Subdir string
	// Prebuilt lists, in order, where to look for a wheel that can take the place of the compile.
	Prebuilt []Place

	// Env is set while the extension is compiled.
	Env     map[string]string
	Patches []Patch
	// Requires and BuildRequires add to the requirements that the source declares.
	Requires, BuildRequires []string
	// Imports are the modules that the image's test imports.
	Imports []string
	// Needs names the extensions that must be compiled first. It may include horovod, and libraries,
	// although every extension is compiled after all of those.
	Needs []string
	// Ops are the DeepSpeed ops to compile.
	Ops []string
	// CUDA is nil if the planner is to decide.
	CUDA *bool
	// Required is set if the package is among the stack's requirements or their dependencies. It is then resolved
	// with them, and its source is the one that they resolve to.
	Required bool
	// Automatic is set if it has no block, and was found to compile against the framework. It is also Required.
	Automatic bool
	Location  string
}

// A Patch is a unified diff. Its name is its path as the user wrote it.
type Patch struct {
	Name    string
	Content []byte
}

// Package returns the name of the extension's package, as far as that is known before its source is read.
func (e Extension) Package() string {
	return cmp.Or(e.Sdist.Name, defaultPackage(e.Name))
}

// defaultPackage returns the package that an extension block of the given name compiles if it has no source.
func defaultPackage(blockName string) string {
	return extension.PackageOf(version.PackageName(blockName))
}

// Recipe returns the extension's recipe, which is the zero value unless the extension is well known.
func (e Extension) Recipe() extension.Recipe { return extension.Recipes[e.Package()] }

// ExtensionSource is the directory in which a build step finds the source that it compiles.
const ExtensionSource = "/build/source"

const maxExtensions = 32

// decodeExtensions decodes extension blocks, checks them against each other, and sorts them by name.
func (d *decoder) decodeExtensions(blocks hcl.Blocks, libraries []Library) []Extension {
	blocks = d.uniqueBlocks(blocks)
	if len(blocks) > maxExtensions {
		d.errorf(blocks[maxExtensions].DefRange, "Too many extensions",
			"A stack may have %d, as each is a layer. Build the rest on a pin of it.", maxExtensions)
		return nil
	}

	var extensions []Extension
	for _, block := range blocks {
		e := d.decodeExtension(block)
		d.checkOnlyProvider(block, e.Package(), extensions)
		extensions = append(extensions, e)
	}
	graph := needsGraph{string(Horovod): nil}
	for _, library := range libraries {
		graph[library.Name] = nil
	}
	for _, e := range extensions {
		graph[e.Name] = e.Needs
	}
	d.checkNeeds(blocks, graph, "an extension")
	slices.SortFunc(extensions, func(a, b Extension) int { return strings.Compare(a.Name, b.Name) })
	return extensions
}

// checkOnlyProvider reports an extension block whose package an earlier extension provides too.
func (d *decoder) checkOnlyProvider(block *hcl.Block, name string, earlier []Extension) {
	for _, other := range earlier {
		if other.Package() == name {
			d.errorf(block.DefRange, "Duplicate extension",
				"%s already compiles %s. Remove one of the two.", other.Location, name)
		}
	}
}

// buildArtifacts are what building or installing a checkout leaves in it.
// They are not copied, because setuptools would package an old library from there.
var buildArtifacts = []string{"build", "dist", "**/*.egg-info", ".venv", "venv"}

// decodeExtension decodes one extension block.
func (d *decoder) decodeExtension(block *hcl.Block) Extension {
	attributes := d.attributes(block, nil, "source", "version", "sha256", "subfolder", "include", "env", "patches",
		"requires", "build_requires", "imports", "needs", "ops", "cuda", "prebuilt")
	e := Extension{
		Name:          d.blockName(block),
		Location:      location(block.DefRange),
		Env:           d.decodeMap(attributes["env"], checkEnvName),
		CUDA:          decodeOne(d, attributes["cuda"], parseBool),
		Requires:      set.Sorted(decodeList(d, attributes["requires"], parseRequirementText)),
		BuildRequires: set.Sorted(decodeList(d, attributes["build_requires"], parseRequirementText)),
		Needs:         set.Sorted(decodeList(d, attributes["needs"], parseText)),
	}
	source := d.decodeExtensionSource(block, attributes)
	e.Source = source.canonical
	e.Sdist = source.sdist
	e.Dir = source.dir
	e.Archive = source.archive
	e.Subdir = decodeOne(d, attributes["subfolder"], parseSubdirectory)

	if e.Dir != nil {
		e.Dir.Include = decodeList(d, attributes["include"], parseFilePattern)
		for _, pattern := range buildArtifacts {
			e.Dir.Exclude = set.Sorted(e.Dir.Exclude, []string{pattern, path.Join(e.Subdir, pattern)})
		}
	} else if attributes["include"] != nil && !d.failed() {
		// After an error, the source may be a directory whose path is misspelled.
		d.errorf(attributes["include"].NameRange, "Nothing to include",
			"Only a source that is a directory has ignored files. Remove this line.")
	}

	e.Prebuilt = d.decodePlaces(attributes["prebuilt"], e)
	e.Imports = decodeList(d, attributes["imports"], parseModuleName)
	e.Ops = set.Sorted(decodeList(d, attributes["ops"], e.parseOp))
	e.Patches = decodeList(d, attributes["patches"], d.readPatch)
	if e.Package() == string(Horovod) || frameworks.OfPackage(e.Package()) != "" {
		d.errorf(block.LabelRanges[0], "Not an extension",
			"%s is chosen by an axis of the stack. Set it there.", e.Package())
	}
	return e
}

func parseRequirementText(text string) (string, error) {
	requirement, err := depfile.ParseBuildRequirement(text)
	if parsed, _ := version.ParseRequirement(requirement); err == nil && parsed.Name == string(Horovod) {
		return "", errors.New("the stack compiles Horovod itself; remove this, and set the horovod axis for a version")
	}
	return requirement, err
}

func parseSubdirectory(text string) (string, error) {
	text = strings.ReplaceAll(text, `\`, "/")
	if !filepath.IsLocal(text) {
		return "", fmt.Errorf(`%q is not a directory inside the source; write it as "python" or "csrc/ops"`, text)
	}
	return path.Clean(text), nil
}

var modulePattern = regexp.MustCompile(`^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$`)

func parseModuleName(text string) (string, error) {
	if !modulePattern.MatchString(text) {
		return "", fmt.Errorf(`%q is not a module's name; write it as it follows import, such as "torch_scatter"`, text)
	}
	return text, nil
}

// parseOp reads the name of an op, which becomes part of the name of an environment variable.
func (e Extension) parseOp(text string) (string, error) {
	if e.Recipe().OpVariable == "" {
		return "", errors.New("only DeepSpeed has ops; set what this build reads in env")
	}
	op := strings.ToLower(strings.ReplaceAll(text, "-", "_"))
	return op, checkEnvName(op)
}

func (d *decoder) readPatch(text string) (Patch, error) {
	data, err := readFile(d.resolvePath(text))
	if err != nil {
		return Patch{}, err
	}
	return Patch{Name: text, Content: decodePatch(data)}, nil
}

// patchHeaderWithLF matches a file header that no editor has converted to other line ends.
var patchHeaderWithLF = regexp.MustCompile(`(?m)^\+\+\+ [^\r\n]*\n`)

// decodePatch keeps the carriage returns that belong to the patched source's lines,
// and drops those of a patch that was itself saved with them.
func decodePatch(data []byte) []byte {
	if text := textfile.ToUTF8(data); patchHeaderWithLF.Match(text) {
		return text
	}
	return textfile.Decode(data)
}
