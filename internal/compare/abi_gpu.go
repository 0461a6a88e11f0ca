package compare

import (
	"cmp"
	"slices"
	"strconv"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
	"stackbuild/internal/base/version"
)

// knownGPUs are the compute capabilities of the cards that are sold for x86-64 machines.
// The list is needed because kernels also run on some GPUs that they do not name.
var knownGPUs = []int{30, 35, 37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120}

// compareNCCL compares the version of NCCL, the CUDA that it was built for, and how it is linked.
func (d *abiDiffer) compareNCCL() {
	a, b := d.a.NCCL, d.b.NCCL
	from := describeNCCL(a)
	to := describeNCCL(b)
	if from == none || to == none {
		d.recordPresence("nccl", from, to)
		return
	}

	if majorDiffers(a.Version, b.Version) {
		d.record("nccl.version", a.Version, b.Version, breaking("each major release has its own ABI"))
	} else {
		d.recordLibraryVersion("nccl.version", a.Version, b.Version,
			compatible("what was built on the older runs on the newer; all ranks of a job need the same one"))
	}

	driver := compatible("it needs no later major release of the driver")
	if version.Major(b.CUDA) > version.Major(a.CUDA) {
		driver = breaking("an NCCL for a later major release of CUDA needs a newer driver")
	}
	d.record("nccl.cuda", a.CUDA, b.CUDA, driver)

	link := breaking("a site can no longer replace it")
	if b.Link == "shared" {
		link = compatible("a site can now replace it")
	}
	d.record("nccl.link", a.Link, b.Link, link)
}

func describeNCCL(nccl *abi.NCCL) string {
	if nccl == nil {
		return none
	}
	return cmp.Or(nccl.Version, unknown)
}

// compareCUDA compares the CUDA libraries, the compiler, the oldest driver and the supported GPUs.
func (d *abiDiffer) compareCUDA() {
	a, b := d.a.CUDA, d.b.CUDA
	from := describeCUDA(a)
	to := describeCUDA(b)
	if from == none || to == none {
		d.recordPresence("cuda", from, to)
		return
	}

	if cudaSonamesDiffer(a.Runtime, b.Runtime) {
		d.record("cuda.runtime", a.Runtime, b.Runtime,
			breaking("CUDA's libraries have other sonames, so what was linked on A does not load"))
	} else {
		d.recordLibraryVersion("cuda.runtime", a.Runtime, b.Runtime,
			compatible("later minor releases of CUDA run what was built on earlier ones"))
	}
	d.recordHarmless("cuda.nvcc", a.NVCC, b.NVCC,
		"it matters only through the driver and the GPUs, which are checked separately")
	d.recordVersion("cuda.min_driver", a.MinDriver, b.MinDriver,
		breaking("a cluster with an older driver ran A, and cannot run B"), compatible("newer drivers run older code"))
	d.compareCompat(a.Compat, b.Compat)
	d.compareGPUCode(a.GPUCode, b.GPUCode)
}

// compareCompat compares two forward-compatibility drivers, either of which may be nil.
func (d *abiDiffer) compareCompat(a, b *abi.CompatDriver) {
	var from, to abi.CompatDriver
	if a != nil {
		from = *a
	}
	if b != nil {
		to = *b
	}
	effect := compatible("B makes up for every older driver that A did")
	if slices.ContainsFunc(from.Branches, func(branch int) bool { return !slices.Contains(to.Branches, branch) }) {
		effect = breaking("A made up for an older driver for which B does not")
	}
	d.record("cuda.compat", cmp.Or(from.Version, none), cmp.Or(to.Version, none), effect)
}

func describeCUDA(cuda *abi.CUDA) string {
	if cuda == nil {
		return none
	}
	return cmp.Or(cuda.Runtime, unknown)
}

func cudaSonamesDiffer(from, to string) bool {
	// Before CUDA 11, each minor release had its own libcudart.
	if version.Major(from) < 11 && majorMinor(from) != majorMinor(to) {
		return true
	}
	return majorDiffers(from, to)
}

func (d *abiDiffer) compareGPUCode(a, b abi.GPUCode) {
	var lost []int
	for _, gpu := range set.Sorted(knownGPUs, a.Architectures, a.PTX) {
		if a.RunsOn(gpu) && !b.RunsOn(gpu) {
			lost = append(lost, gpu)
		}
	}

	result := compatible("B runs on every GPU that A does")
	if len(lost) > 0 {
		result = breaking("B has no kernels for " + abi.GPUNames(lost))
	} else if len(a.PTX) > 0 && len(b.PTX) == 0 {
		result = breaking("B has no PTX, and so cannot run on GPUs later than its kernels")
	}
	d.record("cuda.architectures", describeGPUCode(a), describeGPUCode(b), result)
}

func describeGPUCode(code abi.GPUCode) string {
	text := abi.JoinGPUs(set.Sorted(code.Architectures, code.PTX), " ")
	if len(code.PTX) > 0 {
		text += ", PTX from " + strconv.Itoa(slices.Min(code.PTX))
	}
	return text
}
