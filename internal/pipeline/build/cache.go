package build

import (
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/packages/statedir"
)

func imageKey(spec Spec) string {
	return statedir.ResultKey("image", spec.InputHash.String())
}

// An imageRecord locates a finished image among the state directory's blobs. It is stored in the cache as JSON.
type imageRecord struct {
	Manifest ocispec.Descriptor
	// Referrers are the SBOM and the provenance.
	Referrers []ocispec.Descriptor
	Findings  []abi.Finding
	Tests     []TestResult
	Summary   buildSummary
}

// FindCached returns a cell's image from the state directory. It returns nil if any part of the image is missing.
func (f *Factory) FindCached(spec Spec) *Artifact {
	var record imageRecord
	if !f.workspace.Home.CacheGet(imageKey(spec), &record) {
		return nil
	}
	cached, err := f.loadImage(record)
	if err != nil {
		return nil
	}
	tests := withoutPrunedOutputs(record.Tests)
	return &Artifact{Image: cached, Findings: record.Findings, Tests: tests, summary: record.Summary}
}

func (f *Factory) cacheImage(spec Spec, record imageRecord) error {
	return f.workspace.Home.CachePut(imageKey(spec), record)
}

func (f *Factory) loadImage(record imageRecord) (*oci.Image, error) {
	built, err := f.workspace.LoadImage(record.Manifest)
	if err != nil {
		return nil, err
	}

	blobs, complete := f.workspace.Blobs.Artifacts(record.Referrers)
	if !complete {
		return nil, fmt.Errorf("the SBOM or provenance of %s is gone from the state directory", record.Manifest.Digest)
	}
	f.workspace.MarkUsed(blobs...)
	built.Referrers = record.Referrers
	return built, nil
}
