package stack

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// items treats a single value as a list of one, and an absent attribute as an empty list.
func (d *decoder) items(attribute *hcl.Attribute) []item {
	if attribute == nil {
		return nil
	}
	found, _ := d.evaluate(attribute.Expr)
	return found.items
}

func decodeItem[T any](d *decoder, name string, element item, parse func(string) (T, error)) (value T, ok bool) {
	value, err := parse(normalizeValue(name, element.text))
	if err != nil {
		d.mistake(element.at, "Invalid "+name, "%s", sentence(err))
	}
	return value, err == nil
}

func decodeItems[T any](d *decoder, name string, elements []item, parse func(string) (T, error)) (values []T) {
	for _, element := range elements {
		if value, ok := decodeItem(d, name, element, parse); ok {
			values = append(values, value)
		}
	}
	return values
}

// decodeOne returns the zero value for an attribute that is absent.
func decodeOne[T any](d *decoder, attribute *hcl.Attribute, parse func(string) (T, error)) (value T) {
	if attribute != nil {
		if text, ok := d.text(attribute.Expr); ok {
			value, _ = decodeItem(d, attribute.Name, item{text, attribute.Expr.Range()}, parse)
		}
	}
	return value
}

func decodeList[T any](d *decoder, attribute *hcl.Attribute, parse func(string) (T, error)) []T {
	if attribute == nil {
		return nil
	}
	return decodeItems(d, attribute.Name, d.items(attribute), parse)
}

func (d *decoder) dictionary(attribute *hcl.Attribute, checkKey func(string) error) map[string]string {
	if attribute == nil {
		return nil
	}
	object, ok := attribute.Expr.(*hclsyntax.ObjectConsExpr)
	if !ok {
		d.mistake(attribute.Expr.Range(), "Not a map", `Write %s = { NAME = "value" }.`, attribute.Name)
		return nil
	}
	entries := map[string]string{}
	for _, item := range object.Items {
		key, ok := d.key(item.KeyExpr)
		if !ok {
			continue
		}
		if err := checkKey(key); err != nil {
			d.mistake(item.KeyExpr.Range(), "Invalid name", "%s", sentence(err))
		}
		if _, repeated := entries[key]; repeated {
			d.mistake(item.KeyExpr.Range(), "Duplicate name", "%q is already set. Remove one of the two.", key)
		}
		if entries[key], _ = d.text(item.ValueExpr); strings.ContainsRune(entries[key], 0) {
			d.mistake(item.ValueExpr.Range(), "Invalid value", "No container runtime takes a NUL character. Remove it.")
		}
	}
	return entries
}

func (d *decoder) key(expression hcl.Expression) (string, bool) {
	if keyword := hcl.ExprAsKeyword(expression); keyword != "" {
		return keyword, true
	}
	if key, ok := expression.(*hclsyntax.ObjectConsKeyExpr); ok {
		expression = key.Wrapped
	}
	return d.text(expression)
}

// sentence words an error as HCL words its diagnostics.
func sentence(err error) string {
	text := err.Error()
	if !strings.HasSuffix(text, ".") && !strings.HasSuffix(text, "?") {
		text += "."
	}
	// A package's name or a path keeps its case.
	if first, _, _ := strings.Cut(text, " "); slices.Contains(sentenceStarts, first) {
		return strings.ToUpper(text[:1]) + text[1:]
	}
	return text
}

var sentenceStarts = []string{"a", "an", "cannot", "only", "the", "there", "write"}
