package subject

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

var (
	spacedAssignment = regexp.MustCompile(`^(\s*(?:export\s+)?[A-Za-z_]\w*)\s+=\s*`)
	curlyQuotes      = strings.NewReplacer("“", `"`, "”", `"`, "‘", "'", "’", "'")

	// harmlessCommands change no variable.
	harmlessCommands = []string{":", "echo", "set", "true", "ulimit", "umask"}
	// loaderTokens are expanded by the dynamic loader.
	loaderTokens = []string{"ORIGIN", "LIB", "PLATFORM"}
)

// A script applies shell statements to settings. It runs nothing, and refuses whatever it cannot follow.
type script struct {
	settings
	lines []line
	// expanded counts the bytes that variables have been expanded to, which could otherwise double with each line.
	expanded int
}

func (s settings) readScript(lines []line) error {
	var text strings.Builder
	for _, l := range lines {
		// In what a shell printed, every character is meant.
		if !strings.HasPrefix(l.text, "declare -x ") {
			l.text = spacedAssignment.ReplaceAllString(curlyQuotes.Replace(l.text), "$1=")
		}
		text.WriteString(l.text + "\n")
	}
	reader := &script{settings: s, lines: lines}
	parsed, err := syntax.NewParser().Parse(strings.NewReader(text.String()), "")
	if err != nil {
		var position syntax.Pos
		var syntaxErr syntax.ParseError
		var languageErr syntax.LangError
		if errors.As(err, &syntaxErr) {
			position = syntaxErr.Pos
		} else if errors.As(err, &languageErr) {
			position = languageErr.Pos
		}
		return s.errorAt(reader.lineAt(position).number, "this is neither env's output nor valid shell; %s", useRealValues)
	}
	for _, statement := range parsed.Stmts {
		if err := reader.apply(statement); err != nil {
			return err
		}
	}
	return nil
}

func (s *script) lineAt(position syntax.Pos) line {
	return s.lines[min(max(int(position.Line()), 1), len(s.lines))-1]
}

func (s *script) cannotFollow(node syntax.Node) error {
	at := s.lineAt(node.Pos())
	return s.errorAt(at.number, "%.80q is not a plain assignment, and nothing in the file is run; quote any value with a space, or %s",
		strings.TrimSpace(at.text), useRealValues)
}

func (s *script) apply(statement *syntax.Stmt) error {
	if statement.Background || statement.Negated {
		return s.cannotFollow(statement)
	}
	switch command := statement.Cmd.(type) {
	case *syntax.DeclClause:
		return s.declare(command)
	case *syntax.CallExpr:
		return s.call(command)
	case *syntax.FuncDecl:
		// Calling it would be refused.
		return nil
	case *syntax.BinaryCmd:
		if command.Op != syntax.AndStmt {
			break
		}
		if err := s.apply(command.X); err != nil {
			return err
		}
		return s.apply(command.Y)
	}
	return s.cannotFollow(statement)
}

func (s *script) call(call *syntax.CallExpr) error {
	if len(call.Args) == 0 {
		for _, assignment := range call.Assigns {
			s.assign(assignment)
		}
		return nil
	}
	command := call.Args[0].Lit()
	if len(call.Assigns) > 0 || command != "unset" && !slices.Contains(harmlessCommands, command) {
		return s.cannotFollow(call)
	}
	if command != "unset" {
		return nil
	}
	for _, word := range call.Args[1:] {
		if word.Lit() == "-v" {
			continue
		}
		if !syntax.ValidName(word.Lit()) {
			return s.cannotFollow(call)
		}
		s.own[word.Lit()] = setting{line: s.lineAt(word.Pos()).number}
	}
	return nil
}

func (s *script) declare(declaration *syntax.DeclClause) error {
	// Other options change the value, or take it out of the environment.
	isPlain := true
	for _, argument := range declaration.Args {
		if argument.Name == nil {
			option := argument.Value.Lit()
			if !strings.HasPrefix(option, "-") {
				return s.cannotFollow(declaration)
			}
			isPlain = isPlain && strings.Trim(option, "-xrgi") == ""
			continue
		}
		if !isPlain {
			s.own[argument.Name.Value] = setting{line: s.lineAt(argument.Pos()).number, unknown: "is declared with an option that is not followed"}
		} else if !argument.Naked {
			s.assign(argument)
		}
	}
	// A word after a space, as in export PATH=/my project, would be taken for another variable.
	last := len(declaration.Args) - 1
	if last > 0 && declaration.Args[last].Naked && !declaration.Args[last-1].Naked {
		if _, isSet := s.lookUp(declaration.Args[last].Name.Value); !isSet {
			return s.cannotFollow(declaration)
		}
	}
	return nil
}

func (s *script) assign(assignment *syntax.Assign) {
	name := assignment.Name.Value
	result := setting{line: s.lineAt(assignment.Pos()).number}
	if assignment.Array != nil || assignment.Index != nil {
		result.unknown = "is an array"
	} else if assignment.Value != nil {
		result.value, result.unknown = s.expand(name, assignment.Value)
	}
	if assignment.Append {
		earlier := s.valueFor(name, name)
		result.value = earlier.value + result.value
		if result.unknown == "" {
			result.unknown = earlier.unknown
		}
	}
	s.own[name] = result
}

// valueFor returns what a variable stands for in the value of another. An audited one that extends itself extends the target's.
func (s *script) valueFor(assigned, used string) setting {
	found, isSet := s.lookUp(used)
	s.expanded += len(found.value)
	switch {
	case s.expanded > 4*maxVariablesFile:
		return setting{unknown: "is past the limit of 16 MiB for expanded values"}
	case isSet && found.unknown == "" && (used == assigned || !strings.Contains(found.value, inherited)):
		return found
	case isSet:
		return setting{unknown: "uses $" + used + ", whose value the file does not show"}
	case used == assigned && isAudited(used):
		return setting{value: inherited}
	}
	return setting{unknown: "uses $" + used + ", which the file does not set"}
}

// expand returns the value of a word, or why it cannot be known.
func (s *script) expand(assigned string, word *syntax.Word) (value, unknown string) {
	variables := map[string]string{}
	use := func(name string) {
		found := s.valueFor(assigned, name)
		variables[name] = found.value
		if unknown == "" {
			unknown = found.unknown
		}
	}
	syntax.Walk(word, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		case *syntax.ParamExp:
			name := node.Param.Value
			if _, isSet := s.lookUp(name); !isSet && slices.Contains(loaderTokens, name) {
				variables[name] = "$" + name
			} else {
				use(name)
			}
			if !isSimpleExpansion(node, variables[name]) {
				unknown = "expands $" + name + " in a way that is not followed"
			}
		default:
			unknown = "is computed by the shell"
		}
		return true
	})
	word = rewriteUnquoted(word, func() { use("HOME") })
	if word == nil {
		return "", "uses another user's home directory"
	}
	if unknown != "" {
		return "", unknown
	}
	value, err := expand.Literal(&expand.Config{Env: expand.FuncEnviron(func(name string) string { return variables[name] })}, word)
	if err != nil {
		return "", "cannot be expanded: " + err.Error()
	}
	return value, ""
}

// isSimpleExpansion accepts $NAME, ${NAME:+TEXT} and ${NAME:-TEXT}, where the result does not turn on the target's own value.
func isSimpleExpansion(use *syntax.ParamExp, value string) bool {
	if use.Excl || use.Length || use.Index != nil || use.Slice != nil || use.Repl != nil {
		return false
	}
	if use.Exp == nil || use.Exp.Op == syntax.AlternateUnsetOrNull {
		return true
	}
	isDefault := use.Exp.Op == syntax.DefaultUnsetOrNull || use.Exp.Op == syntax.DefaultUnset
	return isDefault && (use.Exp.Word == nil || value != inherited)
}

// unquotedToken splits unquoted text into a tilde that starts an entry of a path list, an escaped character, or any other.
var unquotedToken = regexp.MustCompile(`(?s)(?:^|:)~[^/:]*|\\?.`)

// rewriteUnquoted does what a shell does to an assignment's unquoted text, and the expand package does not:
// it expands a tilde after a colon, and removes backslashes. It returns nil for ~USER.
func rewriteUnquoted(word *syntax.Word, useHome func()) *syntax.Word {
	rewritten := &syntax.Word{}
	addText := func(text string) { rewritten.Parts = append(rewritten.Parts, &syntax.SglQuoted{Value: text}) }
	for i, part := range word.Parts {
		literal, isLiteral := part.(*syntax.Lit)
		if !isLiteral {
			rewritten.Parts = append(rewritten.Parts, part)
			continue
		}
		for _, token := range unquotedToken.FindAllString(literal.Value, -1) {
			before, user, hasTilde := strings.Cut(token, "~")
			switch {
			case !hasTilde || before == `\` || before == "" && (i > 0 || len(rewritten.Parts) > 0):
				addText(strings.TrimPrefix(token, `\`))
			case user != "":
				return nil
			default:
				useHome()
				addText(before)
				rewritten.Parts = append(rewritten.Parts, &syntax.ParamExp{Param: &syntax.Lit{Value: "HOME"}})
			}
		}
	}
	return rewritten
}
