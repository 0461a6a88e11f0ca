package abi

import (
	"slices"
	"strconv"
	"strings"

	"stackbuild/internal/base/version"
)

const (
	// CompatDir holds NVIDIA's forward-compatibility driver libraries. It is on no search path of the image.
	CompatDir = "/opt/stack/cuda-compat"
	// CompatSelector is the preloaded library that puts CompatDir first on the hosts that [CompatDriver.Replaces].
	CompatSelector = "/opt/stack/libexec/select-cuda-driver.so"
	// CompatSwitch is the variable with which a job turns the selector off.
	CompatSwitch = "STACKBUILD_CUDA_COMPAT"
)

// A CompatDriver is NVIDIA's forward-compatibility driver: the libraries of a newer driver, which work with the
// kernel modules of certain older ones on data-centre GPUs.
type CompatDriver struct {
	Version string `json:"version"`
	// Branches are the older branches of the host's driver that it works with, such as 535.
	Branches []int `json:"branches"`
}

// Replaces reports whether the image uses this driver in place of a host's. It is false for a nil receiver.
func (c *CompatDriver) Replaces(hostDriver string) bool {
	return c != nil && slices.Contains(c.Branches, version.Major(hostDriver))
}

// JoinBranches returns the branches as a list with a separator.
func (c *CompatDriver) JoinBranches(separator string) string {
	var branches []string
	for _, branch := range c.Branches {
		branches = append(branches, strconv.Itoa(branch))
	}
	return strings.Join(branches, separator)
}

// DisablesCompat reports whether a job with the given variables keeps to the host's driver.
func DisablesCompat(variables map[string]string) bool {
	return variables[CompatSwitch] == "0"
}
