package build

import (
	"context"
	"slices"

	"stackbuild/internal/buildkit/engine"
	"stackbuild/internal/lock"
)

// connect returns the connection to the job's builder. A build whose steps are all cached never makes one.
func (j *job) connect(ctx context.Context) (*engine.Builder, error) {
	j.announceBuilder.Do(func() {
		// A recipe that yields no image has no cell to report on.
		if j.spec.Name() != "" {
			j.progress.Step(j.spec.Name(), "start the builder", -1)
		}
	})
	client, err := j.builder.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if !client.HostNetwork {
		return client, nil
	}
	j.lacksNamespaces.Store(true)
	findings := slices.Concat(j.spec.Cell.Findings, hostLoopbackFindings(true))
	return client, CheckStrict(j.options.Strict, j.spec.Name(), findings)
}

// checkBuilder comes before a download, so that a machine that cannot build says so at once.
// A job that only unpacks layers has no builder.
func (j *job) checkBuilder(ctx context.Context) error {
	if j.builder == nil {
		return nil
	}
	_, err := j.connect(ctx)
	return err
}

// download returns the path of a locked file.
func (j *job) download(ctx context.Context, file lock.File) (string, error) {
	if err := j.checkBuilder(ctx); err != nil {
		return "", err
	}
	return j.workspace.Downloads.Get(ctx, file)
}
