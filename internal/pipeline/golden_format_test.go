package pipeline_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moby/buildkit/solver/pb"

	"stackbuild/internal/buildkit"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/packages/install"
	"stackbuild/internal/recipe"
)

// goldenText formats recipes and LLB for people to review. It leaves out digests and the
// text of stackbuild's own scripts, so that an edit changes only the lines that it is about.
type goldenText struct{ strings.Builder }

// samplePaths show which of a package's files a layer leaves out.
var samplePaths = []string{
	"bin/tool", "bin/.post-link.sh", "bin/cpack", "compiler_compat/ld", "etc/conda/activate.d/a.sh",
	"lib/a.a", "lib/a.so", "lib/a.pyc", "lib/__pycache__/a.pyc", "include/a.h", "share/man/a.1",
}

// line writes one formatted line.
func (g *goldenText) line(format string, args ...any) {
	fmt.Fprintf(g, format+"\n", args...)
}

func (g *goldenText) heading(cell string) {
	if g.Len() > 0 {
		g.line("")
	}
	g.line("# %s", cell)
}

// list writes a labelled list, wrapped. It writes nothing for an empty one.
func (g *goldenText) list(label string, items []string) {
	if len(items) == 0 {
		return
	}
	text := "  " + label + ":"
	for i, item := range items {
		if item == "" || strings.ContainsAny(item, " \n") {
			item = strconv.Quote(item)
		}
		if i > 0 && len(text)+len(item) >= 110 {
			g.line("%s", text)
			text = "   "
		}
		text += " " + item
	}
	g.line("%s", text)
}

func stringsOf[T ~string](names []T) []string {
	var texts []string
	for _, name := range names {
		texts = append(texts, string(name))
	}
	return texts
}

func (g *goldenText) recipe(r recipe.Recipe) {
	g.line("image")
	g.list("layers", stringsOf(r.Image))
	g.list("env", r.Env)
	for _, l := range r.Layers {
		g.layer(l)
	}
	for _, step := range r.Steps {
		g.step(step)
	}
}

// layer writes a layer's packages, grouped by where they go, and the files that its Finish function adds.
func (g *goldenText) layer(l recipe.Layer) {
	g.line("layer %s", l.Name)
	files := map[string][]string{}
	for _, pkg := range l.Packages {
		target := describeTarget(pkg.Target)
		files[target] = append(files[target], pkg.File.FileName)
	}
	for _, target := range slices.Sorted(maps.Keys(files)) {
		g.line("  into %s", target)
		g.list("packages", files[target])
	}
	if l.Finish == nil {
		return
	}
	added := layer.NewTree("")
	l.Finish(added)
	for _, name := range added.Paths() {
		entry, _ := added.Get(name)
		content, _ := added.ReadFile(name)
		switch {
		case strings.Contains(name, "/stackbuild_selftest/"):
			// How the self-test is divided into modules does not affect the image's behaviour.
		case entry.Link != "":
			g.line("  adds %s -> %s", name, entry.Link)
		case len(content) == 0 || path.Ext(name) == ".py" || strings.HasPrefix(string(content), "#!"):
			g.line("  adds %s %o", name, entry.Mode)
		default:
			g.line("  adds %s %o %.4x", name, entry.Mode, sha256.Sum256(content))
		}
	}
}

// describeTarget says where a package is installed, and which of samplePaths it would leave out.
func describeTarget(target install.Target) string {
	text := target.Prefix
	if target.Python != "" {
		text += ", python " + target.Python
	}
	if len(target.Runpath) > 0 {
		text += ", runpath in " + strings.Join(target.Runpath, " ")
	}
	var dropped []string
	for _, sample := range samplePaths {
		if target.Select != nil && target.Select(sample) == "" {
			dropped = append(dropped, sample)
		}
	}
	if len(dropped) > 4 {
		return fmt.Sprintf("%s, without %d of %d sample files", text, len(dropped), len(samplePaths))
	}
	if len(dropped) > 0 {
		text += ", without " + strings.Join(dropped, " ")
	}
	return text
}

func (g *goldenText) step(step recipe.Step) {
	g.line("step %s: %s", step.Name, step.Title)
	g.list("root", stringsOf(step.Root))
	for _, mount := range step.Mounts {
		g.line("  mount %s at %s", path.Join(string(mount.From), mount.Dir), mount.At)
	}
	g.list("scripts", slices.Sorted(maps.Keys(step.Scripts)))
	g.list("command", step.Command)
	g.list("env", step.Env)
	if step.SharesJobs {
		g.line("  shares compile jobs")
	}
	if step.IsTest {
		g.line("  uses loopback")
	}
	if step.Intermediate {
		g.line("  is read only by other steps")
	}
}

// llb writes the operations of a recipe's graph, numbered in the order that BuildKit gets them.
func (g *goldenText) llb(t *testing.T, r recipe.Recipe) {
	graph, err := buildkit.Graph(t.Context(), r, nil)
	if err != nil {
		t.Fatal(err)
	}
	operations, err := buildkit.Operations(graph)
	if err != nil {
		t.Fatal(err)
	}
	labels := map[string]string{}
	for i, operation := range operations {
		label := fmt.Sprintf("%%%d", i)
		var inputs []string
		for _, input := range operation.Op.Inputs {
			name := labels[input.Digest]
			if input.Index > 0 {
				name += fmt.Sprintf(".%d", input.Index)
			}
			inputs = append(inputs, name)
		}
		switch op := operation.Op.Op.(type) {
		case *pb.Op_Source:
			label, _, _ = strings.Cut(path.Base(op.Source.Identifier), ":")
			g.line("source %s", label)
		case *pb.Op_Merge:
			g.line("%s = merge", label)
			g.list("of", inputs)
		case *pb.Op_File:
			g.line("%s = file", label)
			g.fileOp(op.File, inputs)
		case *pb.Op_Exec:
			g.line("%s = exec %q", label, operation.OpMetadata.Description["llb.customname"])
			g.execOp(op.Exec, inputs)
		case nil:
			g.line("result %s", inputs[0])
		default:
			t.Fatalf("no format for %T", op)
		}
		labels[operation.Digest.String()] = label
	}
}

func (g *goldenText) fileOp(op *pb.FileOp, inputs []string) {
	var written []string
	for _, action := range op.Actions {
		if file := action.GetMkfile(); file != nil {
			written = append(written, file.Path)
		}
		if copied := action.GetCopy(); copied != nil {
			g.line("  copy %s:%s to %s", inputs[action.SecondaryInput], copied.Src, copied.Dest)
		}
	}
	g.list("write", written)
}

// execOp writes a command with its mounts. inputs are the labels of the operation's inputs.
func (g *goldenText) execOp(op *pb.ExecOp, inputs []string) {
	g.list("args", op.Meta.Args)
	g.list("env", op.Meta.Env)
	g.line("  network: %s", op.Network)
	if op.Meta.Hostname != "" {
		g.line("  hostname: %s", op.Meta.Hostname)
	}
	for _, mount := range op.Mounts {
		source := "scratch"
		if mount.Input >= 0 {
			source = path.Join(inputs[mount.Input], mount.Selector)
		}
		if mount.CacheOpt != nil {
			source = "cache " + mount.CacheOpt.ID
		}
		if mount.Readonly {
			source += ", read-only"
		}
		if mount.ContentCache == pb.MountContentCache_OFF {
			source += ", not hashed"
		}
		g.line("  mount %s: %s", mount.Dest, source)
	}
}
