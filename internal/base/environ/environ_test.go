package environ

import (
	"testing"

	"stackbuild/test/check"
)

func TestParse(t *testing.T) {
	check.Equal(t, Parse([]string{"A=1", "B=x=y", "C", "A=2", "D="}), map[string]string{"A": "2", "B": "x=y", "D": ""})
}

func TestJoinPath(t *testing.T) {
	check.Equal(t, JoinPath("", "/a::/b", "/a", "/c:"), "/a:/b:/c")
	check.Equal(t, JoinPath(), "")
}
