package stack

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// A Pin is the image that a stack builds on.
type Pin struct {
	// Text is as the user wrote it; "" if the stack starts from nothing.
	Text string
	// File and Name are set for an entry of a pins file. Otherwise Image is a reference that works from the current folder.
	File, Name, Image string
}

// A Copy is a file or folder of the user's that goes into the image.
type Copy struct {
	// Source is as the user wrote it, and Path the one to open.
	Source, Path, To string
	// Exclude leaves files out. Include takes files in although an ignore file lists them.
	Exclude, Include []string
	// StackDir is the directory of the stack file, whose ignore files apply too.
	StackDir string
	// Packed is set if the files come from a bundle, where no ignore file applies. Chosen is set if Exclude does not either.
	Packed, Chosen bool
	Location       string
}

// A Run is a shell command whose changes to the image are kept.
type Run struct{ Name, Command string }

var localImage = regexp.MustCompile(`^(oci|oci-archive|docker-archive):([^:]+)(:.+)?$`)

func (d *decoder) parseFrom(text string) (Pin, error) {
	if match := localImage.FindStringSubmatch(text); match != nil {
		return Pin{Text: text, Image: match[1] + ":" + d.path(match[2]) + match[3]}, nil
	}
	if name, inRegistry := strings.CutPrefix(text, "docker://"); inRegistry {
		_, err := parseImage(name)
		return Pin{Text: text, Image: text}, err
	}
	if at := strings.LastIndexByte(text, '#'); at > 0 && at < len(text)-1 {
		return Pin{Text: text, File: d.path(text[:at]), Name: text[at+1:]}, nil
	}
	return Pin{}, fmt.Errorf(`%q names no pin; write "pins.json#NAME", or an image as "docker://REF" or "oci:DIR:TAG"`, text)
}

// settledByPin are the attributes that a pinned image has decided.
var settledByPin = append(axisNames(), "conda", "base", "jit", "devel", "debug", "cxx11_abi", "per_site")

func (d *decoder) checkFrom(content *hcl.BodyContent) {
	const advice = "A stack with from keeps the pinned image's layers and versions, so it cannot set %s. Remove one of the two."
	for _, name := range settledByPin {
		if attribute := content.Attributes[name]; attribute != nil {
			d.mistake(attribute.NameRange, "Settled by the pin", advice, name)
		}
	}
	for _, block := range slices.Concat(content.Blocks.OfType("cuda"), content.Blocks.OfType("extension")) {
		d.mistake(block.DefRange, "Settled by the pin", advice, block.Type)
	}
}

func (d *decoder) newCopy(source, location string) Copy {
	return Copy{Source: source, Path: d.path(source), StackDir: filepath.Dir(d.fileName), Packed: d.relocate != nil, Location: location}
}

func parseFilePattern(text string) (string, error) {
	if _, err := path.Match(text, ""); err != nil || text == "!" {
		return "", fmt.Errorf(`%q is not a pattern; write it as in a .dockerignore, such as "data/*.csv"`, text)
	}
	return text, nil
}

// copies keeps the file's order, so that of two copies to one place the later wins.
func (d *decoder) copies(blocks hcl.Blocks) (copies []Copy) {
	for _, block := range blocks {
		attributes := d.required(block, []string{"to"}, "exclude", "include")
		c := d.newCopy(block.Labels[0], location(block.DefRange))
		info, err := os.Stat(c.Path)
		if err != nil || c.Source == "" {
			d.mistake(block.LabelRanges[0], "Nothing to copy", "There is no %s. A path is relative to its stack file.", c.Path)
			continue
		}
		c.To = decodeOne(d, attributes["to"], func(text string) (string, error) {
			if strings.HasSuffix(text, "/") && !info.IsDir() {
				text += path.Base(strings.ReplaceAll(c.Source, `\`, "/"))
			}
			return parseDestination(text)
		})
		c.Exclude = decodeList(d, attributes["exclude"], parseFilePattern)
		c.Include = decodeList(d, attributes["include"], parseFilePattern)
		copies = append(copies, c)
	}
	return copies
}

var (
	// In most images these are links, which a folder of the same name would replace.
	linkedFolder = regexp.MustCompile(`^/(s?bin|lib(64)?)(/|$)`)
	takenFolder  = regexp.MustCompile(`^/(dev|proc|sys|tmp|var/tmp|etc/stackbuild|recipe|out|input)(/|$)`)
)

func parseDestination(text string) (string, error) {
	text, err := parseAbsolutePath(text)
	switch text = path.Clean(text); {
	case err != nil:
		return "", err
	case text == "/":
		return "", errors.New(`write the folder that is to hold the files, such as "/opt/project"`)
	case linkedFolder.MatchString(text):
		return "", fmt.Errorf("%s lies behind a link; write /usr%[1]s", text)
	case takenFolder.MatchString(text):
		return "", fmt.Errorf(`%s is covered when the image is built or run; choose a place such as "/opt/project"`, text)
	}
	return text, nil
}

// HostFiles lists the stack's copy blocks, and then the extensions whose source is a directory.
func (s *Settings) HostFiles() []*Copy {
	var all []*Copy
	for i := range s.Copies {
		all = append(all, &s.Copies[i])
	}
	for _, e := range s.Extensions {
		if e.Folder != nil {
			all = append(all, e.Folder)
		}
	}
	return all
}

// runs keeps the file's order, as each command sees what the last one did.
func (d *decoder) runs(blocks hcl.Blocks) (runs []Run) {
	for _, block := range d.distinct(blocks) {
		runs = append(runs, Run{d.name(block), decodeOne(d, d.required(block, []string{"command"})["command"], func(text string) (string, error) {
			if text == "" {
				return "", errors.New("write a shell command, or remove the block")
			}
			return parseText(text)
		})})
	}
	return runs
}

// WithDevel returns the cell that adds a compiler to this one's image.
func (c Cell) WithDevel() Cell {
	settings := *c.Settings
	settings.Devel = true
	c.Name, c.Settings = c.Name+DevelSuffix, &settings
	return c
}

// DevelSuffix ends the name and tags of such a cell.
const DevelSuffix = "-devel"
