// Package quote keeps text from being interpreted by a shell or a terminal.
package quote

import (
	"regexp"
	"strings"
	"unicode"
)

var bare = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Shell quotes text as one word for a POSIX shell. Text that needs no quotes is returned as it is.
func Shell(text string) string {
	if bare.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// IsControl reports whether a character could control a terminal or reorder the text on it.
func IsControl(r rune) bool {
	if r > unicode.MaxLatin1 {
		return unicode.Is(unicode.Bidi_Control, r)
	}
	return unicode.IsControl(r) && r != '\n' && r != '\t'
}

var escapeSequence = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// WithoutColors removes the sequences with which a program colours its output or moves the cursor.
func WithoutColors(text string) string {
	return escapeSequence.ReplaceAllString(text, "")
}

// Printable replaces control characters, so that text from a file or a log cannot control the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
