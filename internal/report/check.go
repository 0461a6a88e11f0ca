package report

import (
	"fmt"

	"stackbuild/internal/report/schema"
	"stackbuild/internal/report/textfmt"
)

// PrintCheck prints the findings, and then the verdict and the launch command for each site.
func PrintCheck(out Stream, result schema.Check) {
	if len(result.Findings) > 0 {
		printFindings(out, result.Findings)
		fmt.Fprintln(out)
	}
	for _, site := range result.Sites {
		fmt.Fprintf(out, "%s: %s\n", textfmt.OneLine(site.Name), out.status(string(site.Verdict)))
		if site.EDF != nil {
			// A shell finds the end of a here-document only if that is not indented.
			out.Text(site.EDF.ShellCommand() + "\n")
		}
		if site.Launch != "" {
			out.Text("  " + site.Launch + "\n")
		}
		if site.Advice != "" {
			fmt.Fprintf(out, "  # %s\n", textfmt.OneLine(site.Advice))
		}
	}
}

// PrintCheckFindings prints only the findings of a check.
func PrintCheckFindings(out Stream, result schema.Check) {
	printFindings(out, result.Findings)
}
