package hostfiles

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"stackbuild/internal/base/credential"
)

// isCredential looks at a file's content, and at its names in the copy and on the host, which differ for a symlink.
func (f file) isCredential(content *io.SectionReader) (bool, error) {
	return credential.IsIn(content, "/"+f.relative, f.host)
}

// credentialsError lists the files in a form that can be pasted into exclude or include.
func credentialsError(files []string) error {
	const shown = 10
	var quoted []string
	for _, name := range files[:min(len(files), shown)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	list := "[" + strings.Join(quoted, ", ") + "]"
	if len(files) > shown {
		list += fmt.Sprintf(" and %d more", len(files)-shown)
	}
	return fmt.Errorf("it holds what looks like credentials, which anyone who has the image could read: %s; "+
		"add them to exclude, or if they are meant to be published, name each in include", list)
}
