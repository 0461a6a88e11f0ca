package modulefiles

import (
	"net/url"
	"path/filepath"
	"slices"

	"stackbuild/internal/site/launch"
	"stackbuild/internal/site/runtimes"
)

// addDefinitions writes a file for each job whose runtime reads the container from one.
// It returns their paths in the order of the jobs.
func (d Dir) addDefinitions(version Version) ([]string, error) {
	var names []string
	files := map[string]string{}
	for _, job := range version.Jobs {
		if runtimes.Of(job.Site).ModuleDefinition == nil {
			continue
		}
		job, err := d.withRankProgram(version, job)
		if err != nil {
			return nil, err
		}
		name := url.PathEscape(job.Site.Name) + ".toml"
		names = append(names, name)
		files[name] = job.ModuleDefinition(version.ImageVariables)
	}

	dir, err := d.addFiles("edf", version, files, 0o644)
	var paths []string
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths, err
}

// withRankProgram gives a job's container the command that sets a rank's variables, if the job needs it.
// The module's own command of that name is of no use where srun starts its tasks inside the container.
func (d Dir) withRankProgram(version Version, job launch.Job) (launch.Job, error) {
	command := job.RankCommand()
	if command == nil {
		return job, nil
	}
	script := map[string]string{launch.RankProgram: scriptStart + execLine(command) + "\n"}
	dir, err := d.addFiles("edf", version, script, 0o755)

	bind := filepath.Join(dir, launch.RankProgram) + ":/usr/bin/" + launch.RankProgram + ":ro"
	job.Site.Binds = append(slices.Clone(job.Site.Binds), bind)
	return job, err
}
