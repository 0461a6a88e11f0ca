package depfile

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
)

// A Requirement is a pip requirement of any kind. One with a URL or a Path has no Name if the user gave none.
type Requirement struct {
	version.Requirement
	// URL is a remote file or a git repository, with its credentials and without its fragment.
	URL string
	// Path is a local file or directory. A [Reader] makes it one that works from the current directory.
	Path string
	// Subdirectory is the directory of a source that has the package.
	Subdirectory string
	// Hashes are the SHA-256 hashes that its file may have, if the user gave any.
	Hashes []string
	// IsProject is set on the requirement that installs a project itself.
	IsProject bool
	At        Place
}

// IsDirect reports whether the requirement says where its package is, so that no index is asked.
func (r Requirement) IsDirect() bool { return r.URL != "" || r.Path != "" }

// IsDirectory reports whether the requirement is on a local directory, as far as its name tells.
func (r Requirement) IsDirectory() bool { return r.Path != "" && !archiveSuffix.MatchString(r.Path) }

// IsGit reports whether the requirement is on a git repository.
func (r Requirement) IsGit() bool { return strings.HasPrefix(r.URL, "git+") }

// FileName returns the last element of the requirement's path or URL.
func (r Requirement) FileName() string {
	if address, err := url.Parse(r.URL); err == nil && r.URL != "" {
		return path.Base(address.Path)
	}
	return filepath.Base(r.Path)
}

var (
	archiveSuffix = regexp.MustCompile(`(?i)\.(whl|zip|tar|tgz|tbz|txz|tar\.(gz|bz2|xz|zst))$`)
	// namedLocation captures the name with its extras, and what follows the @.
	namedLocation = regexp.MustCompile(`^([\w.-]+\s*(?:\[[^\]]*\])?)\s*@\s*(.+)$`)
	// rangeInParentheses captures the parts of "name (>=1); marker" around the parentheses.
	rangeInParentheses = regexp.MustCompile(`^([^;(]*)\(([^;()]*)\)\s*(;.*)?$`)
	// markerAfterLocation needs a space beside the semicolon or a comparison after it, since a URL may hold one too.
	markerAfterLocation = regexp.MustCompile(`\s;|;\s|;\(*(python|platform|sys|os|implementation)[._]`)
	trailingExtras      = regexp.MustCompile(`\s*\[[\w.,\s-]*\]$`)
	fragmentStart       = regexp.MustCompile(`#(egg|subdirectory|md5|sha\d+)=`)
	sha256Pattern       = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// ParseRequirement reads a requirement as pip does: a name with a range, or a URL or a path with or without a name.
func ParseRequirement(text string) (Requirement, error) {
	text = strings.TrimSpace(text)
	onIndex, err := version.ParseRequirement(rangeInParentheses.ReplaceAllString(text, "$1$2$3"))
	beforeMarker, _, _ := strings.Cut(text, ";")
	isArchive := archiveSuffix.MatchString(trailingExtras.ReplaceAllString(strings.TrimSpace(beforeMarker), ""))
	if err == nil && !isArchive {
		return Requirement{Requirement: onIndex}, nil
	}

	isLocation := isArchive || strings.ContainsAny(beforeMarker, `/\@`) || strings.IndexAny(text, ".~") == 0
	if !isLocation {
		return Requirement{}, err
	}
	return parseDirect(text)
}

// ParseEditable reads the value of pip's -e option, in which a bare word is a directory.
func ParseEditable(text string) (Requirement, error) { return parseDirect(strings.TrimSpace(text)) }

// parseDirect reads a requirement on a URL or a path.
func parseDirect(text string) (Requirement, error) {
	var marker string
	if at := markerAfterLocation.FindStringIndex(text); at != nil {
		semicolon := at[0] + strings.IndexByte(text[at[0]:], ';')
		marker = text[semicolon:]
		text = strings.TrimSpace(text[:semicolon])
	}
	if strings.HasPrefix(strings.TrimPrefix(text, "git+"), "git@") {
		return Requirement{}, errors.New("write a repository that is reached by SSH as git+ssh://git@HOST/PATH")
	}

	var name string
	if match := namedLocation.FindStringSubmatch(text); match != nil {
		name, text = match[1], match[2]
	}
	extras := trailingExtras.FindString(text)
	text = strings.TrimSuffix(text, extras)

	var r Requirement
	egg, err := r.setLocation(text)
	if err != nil {
		return Requirement{}, err
	}
	wheel, _ := version.ParseWheelName(r.FileName())
	name = cmp.Or(name, egg, wheel.Package)
	if strings.Contains(name, "[") {
		extras = ""
	}

	// The extras and the marker of a requirement without a name are parsed behind a placeholder.
	r.Requirement, err = version.ParseRequirement(cmp.Or(name, "unnamed") + extras + marker)
	r.Range = ""
	if name == "" {
		r.Name = ""
	}
	return r, err
}

// setLocation reads a URL or a path with its fragment, and returns the name that #egg= gives.
func (r *Requirement) setLocation(text string) (egg string, err error) {
	var fragment string
	if at := fragmentStart.FindStringIndex(text); at != nil {
		text, fragment = text[:at[0]], text[at[0]+1:]
	}
	for field := range strings.SplitSeq(fragment, "&") {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "":
		case "egg":
			egg = value
		case "subdirectory":
			if !filepath.IsLocal(value) {
				return "", fmt.Errorf(
					`%q is not a directory inside the source; write it as "python" or "libs/core"`, value)
			}
			r.Subdirectory = path.Clean(value)
		case "sha256":
			if err := r.addHash(value); err != nil {
				return "", err
			}
		default:
			return "", fmt.Errorf("cannot check #%.20s; give the file's #sha256= instead, or remove it", key)
		}
	}

	if strings.HasPrefix(text, "file:") {
		return egg, r.setFileURL(text)
	}
	if strings.Contains(text, "://") {
		return egg, r.setURL(text)
	}
	if text == "" {
		return "", errors.New("write a path or a URL")
	}
	r.Path = strings.ReplaceAll(text, `\`, "/")
	return egg, nil
}

func (r *Requirement) addHash(text string) error {
	hash := strings.ToLower(text)
	if !sha256Pattern.MatchString(hash) {
		return fmt.Errorf("%.80q is not a SHA-256 hash; write the 64 digits that `sha256sum FILE` prints", text)
	}
	r.Hashes = append(r.Hashes, hash)
	return nil
}

// setFileURL accepts "file:./relative" too, as pip does.
func (r *Requirement) setFileURL(text string) error {
	rest := strings.TrimPrefix(text, "file:")
	rest = strings.TrimPrefix(strings.TrimPrefix(rest, "//localhost"), "//")
	unescaped, err := url.PathUnescape(rest)
	if err != nil || unescaped == "" {
		return errors.New("write a file URL as file:///PATH, with special characters percent-encoded")
	}
	r.Path = unescaped
	return nil
}

var supportedSchemes = []string{"https", "http", "git+https", "git+http", "git+ssh", "git+file", "git+git"}

// setURL never quotes the text in its errors, because a URL may hold a password.
func (r *Requirement) setURL(text string) error {
	if strings.HasPrefix(text, "git://") {
		text = "git+" + text
	}
	address, err := url.Parse(text)
	if err != nil || strings.ContainsAny(text, " \t\n") || !utf8.ValidString(text) {
		return errors.New("the URL is malformed; percent-encode the spaces and special characters in it")
	}
	if !slices.Contains(supportedSchemes, address.Scheme) {
		return fmt.Errorf("cannot fetch from %s://; write https://, git+https:// or git+ssh://, "+
			"or check the source out and give its path", address.Scheme)
	}
	r.URL, _, _ = strings.Cut(text, "#")
	if !r.IsGit() && strings.HasSuffix(address.Path, ".git") {
		return errors.New("write git+ before the URL of a git repository")
	}
	return nil
}

// ResolvePath resolves a path against a directory. It accepts backslashes and a leading ~/.
func ResolvePath(dir, text string) string {
	text = strings.ReplaceAll(text, `\`, "/")
	if rest, inHome := strings.CutPrefix(text, "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(text) {
		return filepath.Clean(text)
	}
	return filepath.Join(dir, text)
}

// FileURL returns the URL of a local file or directory.
func FileURL(path string) string {
	address := url.URL{Scheme: "file", Path: absolute(path)}
	return address.String()
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// SplitExtras returns the normalized names in a requirement's brackets.
func SplitExtras(extras string) []string {
	return strings.FieldsFunc(version.PackageName(extras), func(r rune) bool { return strings.ContainsRune("[,]", r) })
}

// JoinExtras returns names of extras as they stand in a requirement, in order.
func JoinExtras(lists ...[]string) string {
	if names := set.Sorted(lists...); len(names) > 0 {
		return "[" + strings.Join(names, ",") + "]"
	}
	return ""
}
