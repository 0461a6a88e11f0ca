// Package test holds no code. Its directories test the stackbuild program from the outside, in four tiers:
//
//	cli    needs no network and no privileges   go test ./test/cli
//	e2e    builds and runs real images          go test -tags e2e -timeout 30m ./test/e2e
//	heavy  needs root, and takes hours in all   .ci/heavy GROUP
//	gpu    needs a GPU and PyTorch for it       go test -tags gpu ./test/gpu
//
// Put a test in the first tier that can hold it. A test never skips itself: its tier says what it needs.
//
// Package check has the assertions. Package harness runs the program and makes its inputs, for all tiers but gpu.
package test
