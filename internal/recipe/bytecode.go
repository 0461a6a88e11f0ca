package recipe

// addWithBytecode adds a layer, if the recipe has it, and above it a layer with its Python files compiled.
// Images are often read-only, so every rank would otherwise compile them at every start.
func (b *builder) addWithBytecode(candidate typedName) {
	if !b.has(candidate) {
		return
	}
	step := Step{
		Root:    b.pythonRoot,
		Scripts: scripts("bytecode.py"),
		Command: []string{"python", "/recipe/bytecode.py", "/input", "/out"},
		Env:     stepEnv(),
	}
	b.addToImage(candidate.name())
	b.addImageStep(step.compilingBytecodeOf(candidate.name()))
}

// compilingBytecodeOf points a step that compiles bytecode at a layer.
func (s Step) compilingBytecodeOf(name Name) Step {
	s.Name = bytecodeOf(name)
	s.Title = "compile bytecode for " + string(name)
	s.Mounts = []Mount{{From: name, At: "/input"}}
	return s
}
