// Package version compares versions and matches them against what users ask for.
package version

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// Compare orders versions by their leading numbers alone, so 2.0 equals 2.0.0b1.
// That suits compilers, drivers and symbol versions, which are not PEP 440.
func Compare(a, b string) int {
	for a != "" || b != "" {
		var x, y int
		x, a = nextNumber(a)
		y, b = nextNumber(b)
		if x != y {
			return cmp.Compare(x, y)
		}
	}
	return 0
}

// nextNumber reads the number that s starts with, and returns what follows the next dot.
// Anything else after the digits, such as "b1", ends the version.
func nextNumber(s string) (number int, rest string) {
	for i := range len(s) {
		switch c := s[i]; {
		case c == '.':
			return number, s[i+1:]
		case c < '0' || c > '9':
			return number, ""
		default:
			number = min(number*10+int(c-'0'), math.MaxInt32)
		}
	}
	return number, ""
}

// Max returns the later of two versions; the empty one is the earliest.
func Max(a, b string) string {
	if a == "" || Compare(b, a) > 0 {
		return b
	}
	return a
}

// Major returns the first number of v.
func Major(v string) int {
	major, _ := nextNumber(v)
	return major
}

// successor returns the first version that does not start with v: 2.15 for 2.14.
func successor(v string) string {
	last := strings.LastIndexByte(v, '.') + 1
	return v[:last] + strconv.Itoa(Major(v[last:])+1)
}

// Public returns a release without its local label, as "2.7.1" for "2.7.1+cu126".
func Public(release string) string {
	public, _, _ := strings.Cut(release, "+")
	return public
}

// Truncate keeps the first n components of v.
func Truncate(v string, n int) string {
	for i := range len(v) {
		if v[i] == '.' {
			n--
			if n == 0 {
				return v[:i]
			}
		}
	}
	return v
}
