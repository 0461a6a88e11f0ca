package stack

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// decodeOne parses an attribute that takes a single value. It returns the zero value if the attribute is absent.
func decodeOne[T any](d *decoder, attribute *hcl.Attribute, parse parser[T]) T {
	var zero T
	if attribute == nil {
		return zero
	}
	text, ok := d.evaluateText(attribute.Expr)
	if !ok {
		return zero
	}
	parsed, _ := decodeItem(d, attribute.Name, item{text: text, at: attribute.Expr.Range()}, parse)
	return parsed
}

// decodeList parses an attribute that takes a list, and returns its valid items.
func decodeList[T any](d *decoder, attribute *hcl.Attribute, parse parser[T]) []T {
	if attribute == nil {
		return nil
	}
	return decodeItems(d, attribute.Name, d.listItems(attribute), parse)
}

// listItems evaluates an attribute. A single value counts as a list of one, and an absent attribute as empty.
func (d *decoder) listItems(attribute *hcl.Attribute) []item {
	if attribute == nil {
		return nil
	}
	list, _ := d.evaluate(attribute.Expr)
	return list.items
}

func decodeItems[T any](d *decoder, name string, elements []item, parse parser[T]) []T {
	var values []T
	for _, element := range elements {
		if parsed, ok := decodeItem(d, name, element, parse); ok {
			values = append(values, parsed)
		}
	}
	return values
}

// decodeItem parses one value of the named attribute, and reports whether it is valid.
func decodeItem[T any](d *decoder, name string, element item, parse parser[T]) (T, bool) {
	parsed, err := parse(normalizeValue(name, element.text))
	if err != nil {
		d.invalid(element.at, name, err)
	}
	return parsed, err == nil
}

// invalid records an error as the reason why the named thing is invalid.
func (d *decoder) invalid(at hcl.Range, name string, err error) {
	d.errorf(at, "Invalid "+name, "%s", asSentence(err))
}

// decodeFlag parses a boolean attribute whose default is false.
func (d *decoder) decodeFlag(attribute *hcl.Attribute) bool {
	flag := decodeOne(d, attribute, parseBool)
	return flag != nil && *flag
}

// decodeMap parses an attribute that maps names to strings. It returns nil if the attribute is absent.
func (d *decoder) decodeMap(attribute *hcl.Attribute, checkKey func(string) error) map[string]string {
	return decodeEntries(d, attribute, checkKey, func(expression hcl.Expression) string {
		text, _ := d.evaluateText(expression)
		if strings.ContainsRune(text, 0) {
			d.errorf(expression.Range(), "Invalid value", "No container runtime takes a NUL character. Remove it.")
		}
		return text
	})
}

// decodeEntries parses an attribute that is a map. It returns nil if the attribute is absent.
func decodeEntries[T any](
	d *decoder, attribute *hcl.Attribute, checkKey func(string) error, decodeValue func(hcl.Expression) T,
) map[string]T {
	if attribute == nil {
		return nil
	}
	object, ok := attribute.Expr.(*hclsyntax.ObjectConsExpr)
	if !ok {
		d.errorf(attribute.Expr.Range(), "Not a map", `Write %s = { NAME = "value" }.`, attribute.Name)
		return nil
	}

	entries := map[string]T{}
	for _, entry := range object.Items {
		key, ok := d.evaluateKey(entry.KeyExpr)
		if !ok {
			continue
		}
		if err := checkKey(key); err != nil {
			d.invalid(entry.KeyExpr.Range(), "name", err)
		}
		if _, repeated := entries[key]; repeated {
			d.errorf(entry.KeyExpr.Range(), "Duplicate name", "%q is already set. Remove one of the two.", key)
		}
		entries[key] = decodeValue(entry.ValueExpr)
	}
	return entries
}
