package stack

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// A template is an attribute's value in which the variables that --var set are left as references.
type template struct {
	items  []templateItem
	isList bool
}

// A templateItem is one string, or a reference to a list.
type templateItem []templatePart

// A templatePart is literal text or the name of a variable.
type templatePart struct{ text, variable string }

// template evaluates an expression that has already been checked.
func (d *decoder) template(expression hcl.Expression) template {
	switch e := expression.(type) {
	case *hclsyntax.TemplateExpr:
		var joined templateItem
		for _, part := range e.Parts {
			joined = append(joined, slices.Concat(d.template(part).items...)...)
		}
		return template{items: []templateItem{joined}}
	case *hclsyntax.TemplateWrapExpr:
		return d.template(e.Wrapped)
	case *hclsyntax.ParenthesesExpr:
		return d.template(e.Expression)
	case *hclsyntax.TupleConsExpr:
		return d.listTemplate(e.Exprs)
	case *hclsyntax.FunctionCallExpr:
		return d.listTemplate(e.Args)
	}
	if names := d.overriddenIn(expression); len(names) > 0 {
		return template{items: []templateItem{{{variable: names[0]}}}}
	}
	literal, _ := d.evaluate(expression)
	result := template{isList: literal.isList}
	for _, element := range literal.items {
		result.items = append(result.items, templateItem{{text: element.text}})
	}
	return result
}

func (d *decoder) listTemplate(expressions []hclsyntax.Expression) template {
	list := template{isList: true}
	for _, expression := range expressions {
		list.items = append(list.items, d.template(expression).items...)
	}
	return list
}

// templateOf finds the values of the named variables in text that was derived from them.
func (d *decoder) templateOf(text string, names []string) template {
	parts := templateItem{{text: text}}
	for _, name := range names {
		value := strings.TrimSpace(d.variables[name].String())
		if value == "" {
			continue
		}
		var split templateItem
		for _, part := range parts {
			for i, piece := range strings.Split(part.text, value) {
				if i > 0 {
					split = append(split, templatePart{variable: name})
				}
				split = append(split, templatePart{text: piece, variable: part.variable})
			}
		}
		parts = slices.DeleteFunc(split, func(part templatePart) bool { return part == templatePart{} })
	}
	return template{items: []templateItem{parts}}
}

// variables lists the variables that the template refers to.
func (t template) variables() []string {
	var names []string
	for _, part := range slices.Concat(t.items...) {
		if part.variable != "" {
			names = append(names, part.variable)
		}
	}
	return names
}

// isReference reports whether the template is one variable and nothing else.
func (t template) isReference() bool {
	return !t.isList && len(t.items) == 1 && len(t.items[0]) == 1 && t.items[0][0].variable != ""
}

// display returns a single value for people to read.
func (t template) display() string {
	var text strings.Builder
	for _, part := range slices.Concat(t.items...) {
		text.WriteString(part.text)
		if part.variable != "" {
			text.WriteString(interpolation(part.variable))
		}
	}
	return text.String()
}

// tokens returns the template as an HCL expression.
func (t template) tokens() hclwrite.Tokens {
	var expressions []string
	for _, element := range t.items {
		expressions = append(expressions, element.expression())
	}
	text := strings.Join(expressions, ", ")
	if t.isList {
		text = "[" + text + "]"
	}
	return hclwrite.TokensForIdentifier(text)
}

func (t templateItem) expression() string {
	if len(t) == 1 && t[0].variable != "" {
		return "var." + t[0].variable
	}
	var written, literal string
	for _, part := range t {
		literal += part.text
		if part.variable == "" {
			continue
		}
		// Dollar signs before an interpolation would escape it.
		trimmed := strings.TrimRight(literal, "$")
		written += escapeString(trimmed) + strings.Repeat(`\u0024`, len(literal)-len(trimmed)) + interpolation(part.variable)
		literal = ""
	}
	return `"` + written + escapeString(literal) + `"`
}

func interpolation(variable string) string { return "${var." + variable + "}" }

// escapeString returns text as it stands between HCL's quotes.
func escapeString(text string) string {
	quoted := hclwrite.TokensForValue(cty.StringVal(text)).Bytes()
	return string(quoted[1 : len(quoted)-1])
}
