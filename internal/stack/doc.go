// Package stack reads stack files, which are written in HCL, and writes a single cell back as HCL.
//
// [ReadAll] returns a [File] for each path. A stack block whose axes are lists is a matrix, which expands
// to one [Cell] for each combination of values. The cells of a stack share its [Settings].
//
// The package is organized in the order in which a file is processed:
//
//   - read.go opens files. spaces.go and nesting.go prepare the text for HCL's parser.
//   - decoder.go walks the blocks, and errors.go collects every error so that the user sees them all at once.
//   - variables.go and evaluate.go turn expressions into strings. attributes.go passes each string to a parser,
//     such as those in values.go and axes.go, which accepts what people type and returns the canonical value.
//   - stackblock.go decodes a stack block, and matrix.go expands it. Each other kind of block has its own file.
//   - requirements.go passes a stack's packages, requirements and projects to package depfile. flatten.go,
//     direct.go, fileindexes.go and implied*.go turn what that finds into [Settings] and the values of axes.
//   - write.go writes a cell as HCL. secrets.go finds the values of --var that must stay private. redact.go and
//     template.go keep them out of a written stack, and mask.go out of logs.
//
// To add a setting, add a field to [Settings], decode it in stackblock.go and write it in write.go.
// If it can change what a lock pins, also list it in variant.go.
package stack
