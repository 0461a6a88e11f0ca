package report

import (
	"fmt"

	"stackbuild/internal/abi"
	"stackbuild/internal/report/schema"
	"stackbuild/internal/report/textfmt"
	"stackbuild/internal/stack"
)

// PrintPlan prints each stack: in full if it has one cell, and otherwise as a table.
func PrintPlan(out Stream, result schema.Cells) {
	for i, cells := range groupByStack(result.Cells) {
		if i > 0 {
			fmt.Fprintln(out)
		}
		if len(cells) == 1 {
			printCell(out, cells[0])
		} else {
			printMatrix(out, cells)
		}
	}
}

// PrintDetails prints every cell in full, as plan --long does.
func PrintDetails(out Stream, result schema.Cells) {
	for i, cell := range result.Cells {
		if i > 0 {
			fmt.Fprintln(out)
		}
		printCell(out, cell)
	}
}

// groupByStack returns the cells of each stack, in the order in which the stacks first appear.
func groupByStack(cells []schema.Cell) [][]schema.Cell {
	var stacks [][]schema.Cell
	indexOf := map[string]int{}
	for _, cell := range cells {
		index, seen := indexOf[cell.Stack]
		if !seen {
			index = len(stacks)
			indexOf[cell.Stack] = index
			stacks = append(stacks, nil)
		}
		stacks[index] = append(stacks[index], cell)
	}
	return stacks
}

// printCell prints a cell's verdict, its choices with their reasons, and its findings.
func printCell(out Stream, cell schema.Cell) {
	fmt.Fprintf(out, "%s: %s\n", cell.Name, out.status(string(cell.Verdict)))
	for _, axis := range stack.Axes {
		if choice, made := cell.Choices[axis]; made {
			printChoice(out, string(axis), choice, cell.Reasons[axis])
		}
	}
	for _, library := range cell.Libraries {
		printChoice(out, "library", library, "")
	}
	for _, extension := range cell.Extensions {
		printChoice(out, "extension", extension, "")
	}
	if cell.Verdict != abi.Refused {
		printChoice(out, "support", string(cell.Support), "")
	}
	printFindings(out, cell.Findings)
}

// printChoice puts the reason after the choice, or below it if there is no room.
func printChoice(out Stream, label, choice, reason string) {
	line := fmt.Sprintf("  %-10s %s", label, choice)
	if reason == "" {
		out.Text(line + "\n")
		return
	}
	if withReason := line + " (" + reason + ")"; len(withReason) <= textfmt.PageWidth {
		out.Text(withReason + "\n")
		return
	}
	out.Text(line + "\n")
	out.paragraph(13, "("+reason+")")
}
