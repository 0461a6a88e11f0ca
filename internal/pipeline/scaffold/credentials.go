package scaffold

import (
	"regexp"
	"slices"
	"strings"

	"stackbuild/internal/base/redact"
	"stackbuild/internal/stack/depfile"
)

var (
	// referencedUserInfo matches the credentials of a URL that end in a variable, and so are kept elsewhere.
	referencedUserInfo = regexp.MustCompile(`://[^/\s]*\}@`)
	// condaVariable captures the name in an entry of an environment.yml's variables.
	condaVariable = regexp.MustCompile(`(?m)^[ \t]+(\w+):[ \t]+\S`)
)

// filesWithCredentials returns the project's files of dependencies that a copy of its directory must not publish.
func (p *project) filesWithCredentials() []string {
	files := append(dependencyFilesIn(p.dir), pyprojectFile, "uv.lock", "uv.toml")
	return slices.DeleteFunc(files, func(file string) bool { return !holdsCredential(p.text(file)) })
}

func holdsCredential(text string) bool {
	// A URL that has only a query is masked too, but most such are links in comments.
	plain := referencedUserInfo.ReplaceAllString(text, "://")
	hasUserInfo := strings.Contains(redact.URLs(plain), "://"+redact.Mask+"@")
	return hasUserInfo || slices.ContainsFunc(captures(condaVariable, text), depfile.IsCredentialVariable)
}
