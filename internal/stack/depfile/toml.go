package depfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// A tomlFile knows the lines of a TOML document's values, which decoding loses.
type tomlFile struct {
	path string
	// lines is keyed by the keys and array positions that lead to a value, each after a keySeparator.
	lines map[string]int
	// lineEnds holds the offsets of the newlines.
	lineEnds []int
}

const (
	keySeparator = "\x00"
	// maxKeyDepth reaches an entry of a list in tool.uv.sources.
	maxKeyDepth = 5
)

// readTOML decodes a file into target. An error in its content is a [*Problem].
func readTOML(path string, target any) (*tomlFile, error) {
	source, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	return decodeTOML(path, source, target)
}

// typeMismatch captures the kind of value in go-toml's message, which goes on to name Go types.
var typeMismatch = regexp.MustCompile(`cannot (?:decode|store) (?:TOML |a |an )?(.+?) in`)

// decodeTOML is [readTOML] for a document that is in memory.
func decodeTOML(path string, source []byte, target any) (*tomlFile, error) {
	if err := toml.Unmarshal(source, target); err != nil {
		at := Place{File: path, Line: 1}
		if decodeErr, hasPosition := errors.AsType[*toml.DecodeError](err); hasPosition {
			at.Line, _ = decodeErr.Position()
		}
		reason := strings.TrimPrefix(err.Error(), "toml: ")
		if match := typeMismatch.FindStringSubmatch(reason); match != nil {
			reason = "the setting takes no " + match[1] + " here"
		}
		return nil, &Problem{At: at, Subject: "TOML", Err: fmt.Errorf("%s; correct this line", reason)}
	}

	file := &tomlFile{path: path, lines: map[string]int{}}
	offset := 0
	for line := range bytes.Lines(source) {
		offset += len(line)
		file.lineEnds = append(file.lineEnds, offset-1)
	}
	file.indexLines(source)
	return file, nil
}

// at returns the place of the value that some keys and array positions lead to, or else of its nearest parent.
func (f *tomlFile) at(keys ...any) Place {
	place := Place{File: f.path, Line: 1}
	var path string
	for _, key := range keys {
		path += keySeparator + fmt.Sprint(key)
		if line, found := f.lines[path]; found {
			place.Line = line
		}
	}
	return place
}

// indexLines parses a valid document again, to record where its keys and array elements are.
func (f *tomlFile) indexLines(source []byte) {
	var parser unstable.Parser
	parser.Reset(source)
	var table string
	// lengths counts the tables so far in each array of tables.
	lengths := map[string]int{}
	for parser.NextExpression() {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			f.indexKeyValue(table, node)
			continue
		}

		table = ""
		for keys := node.Key(); keys.Next(); {
			table += keySeparator + string(keys.Node().Data)
			if node.Kind == unstable.ArrayTable && keys.IsLast() {
				lengths[table]++
			}
			f.record(table, keys.Node())
			if length := lengths[table]; length > 0 {
				table += keySeparator + strconv.Itoa(length-1)
				f.record(table, keys.Node())
			}
		}
	}
}

func (f *tomlFile) indexKeyValue(path string, node *unstable.Node) {
	for keys := node.Key(); keys.Next(); {
		path += keySeparator + string(keys.Node().Data)
		f.record(path, keys.Node())
	}
	f.indexValue(path, node.Value())
}

func (f *tomlFile) indexValue(path string, node *unstable.Node) {
	if strings.Count(path, keySeparator) >= maxKeyDepth {
		return
	}
	position := 0
	for children := node.Children(); children.Next(); position++ {
		if node.Kind == unstable.InlineTable {
			f.indexKeyValue(path, children.Node())
			continue
		}
		element := path + keySeparator + strconv.Itoa(position)
		f.record(element, children.Node())
		f.indexValue(element, children.Node())
	}
}

// record keeps the first line on which a path occurs. Some kinds of node have no position.
func (f *tomlFile) record(path string, node *unstable.Node) {
	if _, found := f.lines[path]; !found && node.Raw.Length > 0 && strings.Count(path, keySeparator) <= maxKeyDepth {
		f.lines[path] = sort.SearchInts(f.lineEnds, int(node.Raw.Offset)) + 1
	}
}
