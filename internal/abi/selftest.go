package abi

import "slices"

// DistributedTrainingTest is one of the tests that `stackbuild-selftest --check distributed` reports.
// A stack's own tests cannot have this name, because it has a space in it.
const DistributedTrainingTest = "distributed training"

// CanTestTorchDistributed reports whether the image's self-test runs torch.distributed over NCCL, forms a world from
// RANK and WORLD_SIZE or over MPI, and takes --json, --device gpu and --expect-transport with --check distributed.
// The self-test of stackbuild 0.1.0 does none of these, and an image that is built on another keeps its self-test.
func (m Manifest) CanTestTorchDistributed() bool {
	return slices.ContainsFunc(m.Tests, func(test Test) bool { return test.Name == DistributedTrainingTest })
}

// Transport returns the self-test's name for the site's fast fabric, or "" if the site has none.
func (s Site) Transport() string {
	switch {
	case !s.HasFastFabric():
		return ""
	case s.Fabric == InfiniBand:
		return "ib"
	default:
		return s.Fabric
	}
}
