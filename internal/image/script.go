package image

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// AnyVariable stands for every variable, after a command such as source that may set any of them.
const AnyVariable = "*"

// addScript follows a shell script as far as that can be done without running anything.
// A variable that depends on a command, a file or the job keeps its earlier value, and is recorded as undetermined.
func (e *environment) addScript(name, script string) {
	e.script = name
	defer func() {
		if recover() != nil {
			e.undetermined[AnyVariable] = name
		}
	}()
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(script)) {
		if err != nil {
			e.undetermined[AnyVariable] = name
			return
		}
		e.follow(statement)
	}
}

func (e *environment) markUndetermined(name string, at syntax.Node) {
	e.undetermined[name] = fmt.Sprintf("%s:%d", e.script, at.Pos().Line())
}

// follow applies statements that are sure to run.
func (e *environment) follow(statements ...*syntax.Stmt) {
	for _, statement := range statements {
		switch command := statement.Cmd.(type) {
		case *syntax.DeclClause:
			e.assign(command.Args, command.Variant.Value == "export")
		case *syntax.CallExpr:
			e.followCall(command)
		case *syntax.Block:
			e.follow(command.Stmts...)
		case *syntax.IfClause:
			e.followIf(command)
		case *syntax.BinaryCmd:
			e.followList(command)
		default:
			e.mayRun(statement)
		}
	}
}

func (e *environment) followCall(call *syntax.CallExpr) {
	if len(call.Args) == 0 {
		e.assign(call.Assigns, false)
		return
	}
	if call.Args[0].Lit() != "unset" {
		e.mayRun(call)
		return
	}
	for _, name := range call.Args[1:] {
		delete(e.values, name.Lit())
		delete(e.undetermined, name.Lit())
	}
}

func (e *environment) followIf(clause *syntax.IfClause) {
	// An else branch is a clause with no condition.
	holds, known := len(clause.Cond) == 0, len(clause.Cond) == 0
	if len(clause.Cond) == 1 {
		holds, known = e.evaluate(clause.Cond[0])
	}
	switch {
	case !known:
		e.mayRun(clause)
	case holds:
		e.follow(clause.Then...)
	case clause.Else != nil:
		e.followIf(clause.Else)
	}
}

func (e *environment) followList(list *syntax.BinaryCmd) {
	holds, known := e.evaluate(list.X)
	if !known || list.Op != syntax.AndStmt && list.Op != syntax.OrStmt {
		e.mayRun(list)
		return
	}
	if holds == (list.Op == syntax.AndStmt) {
		e.follow(list.Y)
	}
}

// mayRun marks all that could be changed by code which is not followed.
func (e *environment) mayRun(code syntax.Node) {
	syntax.Walk(code, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Assign:
			if node.Name != nil {
				e.markUndetermined(node.Name.Value, node)
			}
		case *syntax.CallExpr:
			if len(node.Args) == 0 {
				break
			}
			switch node.Args[0].Lit() {
			case ".", "source", "eval", "return":
				e.markUndetermined(AnyVariable, node)
			case "unset":
				for _, name := range node.Args[1:] {
					e.markUndetermined(name.Lit(), node)
				}
			}
		}
		return true
	})
}

// evaluate decides a test of variables whose values do not depend on the job.
func (e *environment) evaluate(condition *syntax.Stmt) (holds, known bool) {
	call, isCall := condition.Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) == 0 || !isPlain(call) || slices.ContainsFunc(variablesIn(call), e.dependsOnJob) {
		return false, false
	}
	var words []string
	for _, word := range call.Args {
		text, err := expand.Literal(&expand.Config{Env: expand.FuncEnviron(e.get)}, word)
		if err != nil {
			return false, false
		}
		words = append(words, text)
	}
	if words[0] == "[" {
		words = words[:len(words)-1]
	} else if words[0] != "test" {
		return false, false
	}
	switch {
	case len(words) == 3 && (words[1] == "-n" || words[1] == "-z"):
		holds = (words[2] == "") == (words[1] == "-z")
	case len(words) == 4 && (words[2] == "=" || words[2] == "!="):
		holds = (words[1] == words[3]) == (words[2] == "=")
	default:
		return false, false
	}
	return holds != condition.Negated, true
}

// dependsOnJob reports whether a variable's value may come from outside the image.
// Apptainer does not pass on the host's LD_LIBRARY_PATH, and sets its own switches only for options such as --app.
func (e *environment) dependsOnJob(name string) bool {
	if e.undetermined[name] != "" {
		return true
	}
	_, isSet := e.values[name]
	isSwitch := name == "SINGULARITY_APPNAME" || name == "APPTAINER_APPNAME" || strings.HasPrefix(name, "SING_USER_DEFINED_")
	return !isSet && !isSwitch && name != "LD_LIBRARY_PATH"
}

func (e *environment) assign(assignments []*syntax.Assign, export bool) {
	for _, assignment := range assignments {
		if assignment.Name == nil {
			// As in export $(cat FILE). A literal word is an option.
			if assignment.Value != nil && assignment.Value.Lit() == "" {
				e.markUndetermined(AnyVariable, assignment)
			}
			continue
		}
		name := assignment.Name.Value
		e.exported[name] = e.exported[name] || export
		if !assignment.Naked {
			e.setValue(name, assignment)
		}
	}
}

func (e *environment) setValue(name string, assignment *syntax.Assign) {
	if !isPlain(assignment) {
		e.markUndetermined(name, assignment)
		return
	}
	value, err := expand.Literal(&expand.Config{Env: expand.FuncEnviron(e.get)}, assignment.Value)
	used := variablesIn(assignment)
	if assignment.Append {
		value = e.get(name) + value
		used = append(used, name)
	}
	if err != nil || e.expanded > maxExpandedBytes {
		e.markUndetermined(name, assignment)
		return
	}
	// A variable that extends itself, or gives itself a default, has the image's value when the job does not set it.
	isUnknown := func(other string) bool { return e.undetermined[other] != "" || other != name && e.dependsOnJob(other) }
	if !slices.ContainsFunc(used, isUnknown) {
		delete(e.undetermined, name)
	} else if e.undetermined[name] == "" {
		e.markUndetermined(name, assignment)
	}
	e.values[name] = value
}

func variablesIn(code syntax.Node) []string {
	var names []string
	syntax.Walk(code, func(node syntax.Node) bool {
		if use, isUse := node.(*syntax.ParamExp); isUse && use.Param != nil {
			names = append(names, use.Param.Value)
		}
		return true
	})
	return names
}

// isPlain reports whether code is made only of text, variables and their defaults.
func isPlain(code syntax.Node) bool {
	defaults := []syntax.ParExpOperator{syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AlternateUnset, syntax.AlternateUnsetOrNull}
	plain := true
	syntax.Walk(code, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil, *syntax.CallExpr, *syntax.Assign, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		case *syntax.ParamExp:
			isSimple := node.Repl == nil && node.Slice == nil && node.Index == nil
			plain = plain && isSimple && (node.Exp == nil || slices.Contains(defaults, node.Exp.Op))
		default:
			plain = false
		}
		return plain
	})
	return plain
}
