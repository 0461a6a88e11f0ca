package depfile

import (
	_ "embed"
	"fmt"
	"regexp"
	"strings"
)

// A condaSpec is a conda match specification.
type condaSpec struct {
	channel, name, build string
	// versions has its operator, as in "=1.2" or ">=1,<2", or is "".
	versions string
	at       Place
}

var (
	// condaSpecPattern captures the channel, the name, the versions and the build.
	condaSpecPattern = regexp.MustCompile(
		`^(?:(.+)::)?([\w][\w.-]*)(?:\s*((?:[<>=!~]+|\s)[\w.*+!]+(?:[,|][<>=!~]*[\w.*+!]+)*)(?:[=\s]([\w.*+]+))?)?$`)
	spacedOperator = regexp.MustCompile(`\s*([<>=!~,|]+)\s*`)
	platformSuffix = regexp.MustCompile(`/(linux-\w+|noarch)$`)
)

func parseCondaSpec(text string, at Place) (condaSpec, error) {
	compact := spacedOperator.ReplaceAllString(strings.Join(strings.Fields(text), " "), "$1")
	match := condaSpecPattern.FindStringSubmatch(compact)
	if match == nil {
		return condaSpec{}, fmt.Errorf(
			`%.80q is not a conda package; write it as "ucx", "ucx=1.15" or "ucx>=1.15"`, text)
	}
	return condaSpec{
		channel:  platformSuffix.ReplaceAllString(match[1], ""),
		name:     strings.ToLower(match[2]),
		versions: strings.Replace(match[3], " ", "=", 1),
		build:    match[4],
		at:       at,
	}, nil
}

// String drops the channel, and a build unless it is a pattern, since an exact one exists on only one channel.
func (s condaSpec) String() string {
	if strings.Contains(s.build, "*") {
		return s.name + s.versions + "=" + s.build
	}
	return s.name + s.versions
}

// pipRange converts the versions.
func (s condaSpec) pipRange() string {
	var clauses []string
	for clause := range strings.SplitSeq(s.versions, ",") {
		if converted := pipClause(clause); converted != "" {
			clauses = append(clauses, converted)
		}
	}
	return strings.Join(clauses, ",")
}

// pipClause converts one comparison. For conda, "=2.5" means any 2.5.x, and ">=2.5.*" means ">=2.5".
func pipClause(clause string) string {
	if strings.IndexAny(clause, "<>") == 0 {
		return strings.TrimRight(clause, ".*")
	}
	prefix, isPrefix := strings.CutPrefix(clause, "=")
	if !isPrefix || strings.HasPrefix(prefix, "=") || strings.Contains(prefix, "|") {
		return clause
	}
	release := strings.TrimRight(prefix, ".*")
	isWhole := release == prefix && (strings.Count(release, ".") >= 2 || strings.Trim(release, "0123456789.") != "")
	switch {
	case release == "":
		return ""
	case isWhole:
		return "==" + release
	}
	return "==" + release + ".*"
}
