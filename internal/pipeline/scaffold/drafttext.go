package scaffold

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/mitchellh/go-wordwrap"
	"github.com/zclconf/go-cty/cty"

	"stackbuild/internal/stack"
)

const commentWidth = 78

// hcl returns the text of the stack file.
func (d *draft) hcl() []byte {
	var text strings.Builder
	for _, note := range d.notes {
		writeComment(&text, note)
	}

	fmt.Fprintf(&text, "stack %s {\n", literal(d.name))
	for _, axis := range stack.Axes {
		if value := d.attributes[string(axis)]; value != "" {
			fmt.Fprintf(&text, "%s = %s\n", axis, literal(value))
		}
	}
	if len(d.requirements) > 0 {
		fmt.Fprintf(&text, "requirements = %s\n", inlineList(d.requirements))
	}
	writeList(&text, "packages", d.packages)
	writeList(&text, "conda", d.conda)
	if release := d.attributes[nvccAttribute]; release != "" {
		fmt.Fprintf(&text, "\ncuda {\nnvcc = %s\n}\n", literal(release))
	}
	if d.projectBlock != nil {
		d.projectBlock.writeTo(&text)
	}
	if d.copied != "" {
		fmt.Fprintf(&text, "\ncopy %s {\nto = %q\n", literal(d.copied), copyDestination)
		if len(d.notCopied) > 0 {
			fmt.Fprintf(&text, "exclude = %s\n", inlineList(d.notCopied))
		}
		text.WriteString("}\n")
	}
	text.WriteString("}\n")

	if d.wheel != nil {
		fmt.Fprintf(&text, "\nwheel %q {\npath = %s\nsha256 = %q\n}\n",
			wheelBlockName, literal(d.wheel.path), d.wheel.sha256)
	}
	// Each block comes after an empty line, which the first item of the stack does not need.
	return hclwrite.Format([]byte(strings.ReplaceAll(text.String(), "{\n\n", "{\n")))
}

func (b *projectBlock) writeTo(text *strings.Builder) {
	if len(b.available) == 0 {
		fmt.Fprintf(text, "\nproject %s {}\n", literal(b.path))
		return
	}

	fmt.Fprintf(text, "\nproject %s {\n", literal(b.path))
	for _, attribute := range []string{extrasAttribute, groupsAttribute} {
		if names := namesOf(b.available, attribute); len(names) > 0 {
			writeComment(text, fmt.Sprintf("Its %s: %s", attribute, strings.Join(names, ", ")))
			fmt.Fprintf(text, "%s = %s\n", attribute, inlineList(namesOf(b.selected, attribute)))
		}
	}
	text.WriteString("}\n")
}

// writeComment writes a sentence as a wrapped comment. It keeps only printable ASCII,
// because the sentence has names from the audited files, which must not break out of the comment.
func writeComment(text *strings.Builder, sentence string) {
	words := strings.FieldsFunc(sentence, func(r rune) bool { return r <= ' ' || r > '~' })
	wrapped := wordwrap.WrapString(strings.Join(words, " ")+".", commentWidth)
	for line := range strings.SplitSeq(wrapped, "\n") {
		fmt.Fprintf(text, "# %s\n", line)
	}
}

func writeList(text *strings.Builder, name string, items []string) {
	if len(items) == 0 {
		return
	}
	fmt.Fprintf(text, "\n%s = [\n", name)
	for _, item := range items {
		fmt.Fprintf(text, "%s,\n", literal(item))
	}
	text.WriteString("]\n")
}

func inlineList(items []string) string {
	var literals []string
	for _, item := range items {
		literals = append(literals, string(literal(item)))
	}
	return "[" + strings.Join(literals, ", ") + "]"
}

// literal returns text as an HCL string literal.
func literal(text string) []byte {
	return hclwrite.TokensForValue(cty.StringVal(text)).Bytes()
}
