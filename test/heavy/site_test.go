//go:build heavy

package heavy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/stack"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// Group: about 10 minutes. Probing real Slurm and MPIs; Lmod, Environment Modules and Apptainer on small images.

// This tests the tests' own cluster.
func TestSlurmRunsJobs(t *testing.T) {
	slurm := startSlurm(t)
	dir := t.TempDir()
	const batchJob = `
		sbatch --quiet --wait -n 2 -o job.out --wrap 'srun printenv SLURM_CLUSTER_NAME SLURM_JOB_PARTITION' >/dev/null
		sort job.out`
	for script, want := range map[string]string{
		`srun -n 4 printenv SLURM_PROCID | sort`:                          "0 1 2 3",
		`srun -n 2 --mpi=none sh -c 'echo ${PMI_RANK-no}${PMIX_RANK-ne}'`: "none none",
		`srun -n 2 --mpi=pmi2 printenv PMI_RANK | sort`:                   "0 1",
		`srun -n 2 --mpi=pmix printenv PMIX_RANK | sort`:                  "0 1",
		`srun ip -brief link show up | cut -d' ' -f1`:                     "lo",
		batchJob: "p p t t",
	} {
		if output, status := slurm.run(t, dir, nil, script); status != 0 || harness.OneLine(output) != want {
			t.Errorf("%s: status %d, want %q:\n%s", script, status, want, output)
		}
	}

	_, status := slurm.run(t, dir, nil, "srun sh -c 'exit 7'")
	check.Equal(t, status, 7)
}

// A loginNode has stackbuild on its PATH, and a working directory that anyone may write.
type loginNode struct {
	cluster cluster
	dir     string
}

func newLoginNode(t *testing.T) loginNode {
	t.Helper()
	dir := harness.TempDir(t)
	check.NoError(t, os.Chmod(dir, 0o777))
	return loginNode{cluster: startSlurm(t), dir: dir}
}

// expect runs a script, checks its exit status, looks for texts in its output, and returns that.
func (l loginNode) expect(t *testing.T, script string, status int, texts ...string) string {
	t.Helper()
	env := []string{"PATH=" + filepath.Dir(harness.Program()) + ":/usr/bin:/bin", "LD_LIBRARY_PATH=", "TMPDIR=" + l.dir}
	output, got := l.cluster.run(t, l.dir, env, "set -e; "+script)
	if got != status {
		t.Fatalf("%s: status %d, want %d:\n%s", script, got, status, output)
	}
	check.Contains(t, output, texts...)
	return output
}

// probe runs a script that ends in a probe command, and returns the site and then its partitions.
func (l loginNode) probe(t *testing.T, script string) []abi.Site {
	t.Helper()
	l.expect(t, "rm -f site.hcl; "+script+" -o site.hcl", 0)
	return check.Must(stack.ReadSites([]string{filepath.Join(l.dir, "site.hcl")}))
}

func TestProbeDescribesSlurm(t *testing.T) {
	l := newLoginNode(t)
	l.expect(t, `
		scontrol create PartitionName=q Nodes=ALL
		scontrol create PartitionName=closed Nodes=ALL State=DOWN`, 0)

	login := l.probe(t, dropPrivileges+"stackbuild probe")[0]
	check.Equal(t, login.Name, "t")
	check.Equal(t, login.Launcher, "srun")
	if !slices.Contains(login.PMI, "pmi2") || !slices.Contains(login.PMI, "pmix") {
		t.Fatalf("the plugins are %v", login.PMI)
	}

	// With partitions, what belongs to a node moves from the site to each of them.
	sites := l.probe(t, dropPrivileges+"stackbuild probe --srun p --srun q")
	if len(sites) != 3 {
		t.Fatalf("want a site and two partitions, got %+v", sites)
	}
	check.Empty(t, sites[0].CPU)
	check.Equal(t, sites[0].PMI, login.PMI)
	q := sites[2]
	check.Equal(t, q.Name, "t.q")
	check.Equal(t, q.CPU, login.CPU)
	check.Equal(t, q.Sbatch, []string{"--partition=q"})
	if q.Fabric == "" {
		t.Error("the partition has no fabric")
	}

	t.Run("pmix without its library", func(t *testing.T) {
		const withoutLibrary = `unshare --mount sh -ec '
			mount --bind /dev/null "$(realpath /usr/lib/*/pmix2/lib/libpmix.so)"
			exec "$@"' - `
		l.expect(t, withoutLibrary+"srun --mpi=list", 0, "pmix")
		l.expect(t, withoutLibrary+"srun --mpi=pmix true", 1, "can not load PMIx")
		plugins := l.probe(t, withoutLibrary+"stackbuild probe")[0].PMI
		if slices.Contains(plugins, "pmix") || !slices.Contains(plugins, "pmi2") {
			t.Errorf("the plugins are %v", plugins)
		}
	})
	t.Run("a program that the node lacks", func(t *testing.T) {
		const privateCopy = `mkdir own; unshare --mount sh -ec '
			mount -t tmpfs own own
			cp "$(command -v stackbuild)" "own/stack build"
			exec "own/stack build" "$@"' - `
		check.Equal(t, l.probe(t, privateCopy+"probe --srun p --srun q"), sites)
		check.Empty(t, harness.Glob(filepath.Join(l.dir, "stackbuild.*")))
	})
	t.Run("from within a job, past a prologue", func(t *testing.T) {
		const script = `
			printf '#!/bin/sh\necho print Welcome\necho ran in $SLURM_JOB_PARTITION >%s/where\n' "$PWD" >prolog
			chmod +x prolog
			salloc -p p stackbuild probe --srun q --srun-option=--task-prolog="$PWD/prolog"
			cat where`
		l.expect(t, script, 0, `partition "q"`, "ran in q")
	})
	t.Run("partitions that cannot be reached", func(t *testing.T) {
		l.expect(t, "stackbuild probe --srun p --srun-option=--gres=gpu:1", errkind.ExitEnvironment,
			"Invalid generic resource", "--srun-option")
		l.expect(t, "stackbuild probe --srun closed --srun-wait 2s", errkind.ExitEnvironment,
			"queued and waiting", "--srun-wait")
		l.expect(t, "stackbuild probe --srun p --srun nope -o part.hcl", errkind.ExitEnvironment,
			`partition "p"`, "# The partition nope is left out", "Invalid partition name")
		l.expect(t, "test -e part.hcl", 1)
	})
	t.Run("an interrupt leaves no job", func(t *testing.T) {
		l.expect(t, `
			stackbuild probe --srun closed 2>log &
			until grep -qs waiting log; do kill -0 $!; sleep 0.1; done
			kill $!
			wait $!`, errkind.ExitInterrupted)
		check.Equal(t, l.expect(t, "squeue --noheader --partition closed", 0), "")
	})
}

func TestProbeIdentifiesRealMPIs(t *testing.T) {
	for _, mpi := range []struct{ name, version, soname string }{
		{name: "openmpi", version: "4.1.6", soname: "libmpi.so.40"},
		{name: "openmpi", version: "5.0.8", soname: "libmpi.so.40"},
		{name: "mpich", version: "4.3.2", soname: "libmpi.so.12"},
		{name: "mvapich", version: "4.1", soname: "libmpi.so.0"},
	} {
		t.Run(mpi.name+mpi.version, func(t *testing.T) {
			m := harness.NewMachine(t)
			// The pattern avoids the builds named external, which are empty and stand for the host's MPI.
			runInstallers(t, m, fmt.Sprintf("conda mpi '%s=%s=*h*' --no-deps", mpi.name, mpi.version))
			m.WithEnv("PATH="+m.Path("mpi/bin")).Start(t, "probe", "-o", "site.hcl").Expect(0)

			site := check.Must(stack.ReadSites([]string{m.Path("site.hcl")}))[0]
			check.Equal(t, site.MPI, mpi.name)
			check.Equal(t, site.MPIVersion, mpi.version)
			check.Equal(t, site.MPILibrary, m.Path("mpi/lib/"+mpi.soname))
			check.Equal(t, site.Launcher, "mpirun")
		})
	}
}
