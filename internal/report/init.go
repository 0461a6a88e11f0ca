package report

import (
	"fmt"

	"stackbuild/internal/base/quote"
	"stackbuild/internal/report/schema"
	"stackbuild/internal/report/textfmt"
)

// PrintInit prints a new stack or site file. If the file was written, it adds its errors or a command that uses it.
func PrintInit(out Stream, result schema.Init) {
	out.Text(result.Stack)
	if result.Path == "-" {
		return
	}

	path := textfmt.OneLine(result.Path)
	fmt.Fprintf(out, "\n%s: written\n", path)
	if len(result.Findings) > 0 {
		printFindings(out, result.Findings)
		return
	}
	if result.IsSite {
		fmt.Fprintf(out, "\nNext, edit it to match your cluster, and try:\n  stackbuild check IMAGE --site %s\n",
			quote.Shell(path))
		return
	}
	fmt.Fprintf(out, "\nNext, try:\n  stackbuild build %s\n", quote.Shell(path))
}
