package probe

import (
	"strings"
	"testing"
)

// The end-to-end tests ask a real Slurm. These cases imitate its other releases.
func TestPlugins(t *testing.T) {
	tests := map[string]struct {
		// list is what the fake srun does for --mpi=list, and load is what it does otherwise.
		list, load string

		launcher, pmi, note string
	}{
		"oldest": {
			list:     `printf 'srun: MPI types are...\nsrun: mpi/mvapich\nsrun: mpi/none\nsrun: mpi/pmi2\n' >&2`,
			launcher: "srun", pmi: "pmi2",
		},
		"old": {
			list:     `printf 'srun: MPI types are...\nsrun: pmix_v3\nsrun: openmpi\nsrun: pmix\nsrun: none\n' >&2`,
			launcher: "srun", pmi: "pmix",
		},
		"job refused": {
			list:     `printf '\tcray_shasta\n\tpmix\n'`,
			load:     "echo 'allocation failure: Invalid account' >&2; exit 1",
			launcher: "srun", pmi: "cray_shasta pmix",
		},
		"cannot load": {
			list:     `printf 'srun: pmix\n'`,
			load:     "echo 'srun: error: cannot create mpi context for mpi/pmix' >&2; exit 1",
			launcher: "srun", pmi: "none", note: "cannot load",
		},
		"no cluster": {
			list: `echo 'srun: fatal: Could not establish a configuration source' >&2; exit 1`,
		},
	}

	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			// The fake fails if it sees the job that the probe runs in.
			srun := script(`[ -z "$SLURM_JOB_ID" ] || exit 1
				if [ $1 = --mpi=list ]; then ` + test.list + "; exit; fi; " + test.load)
			m := newMachine(t, files{"bin/srun": srun, "bin/mpirun": script("")}, "SLURM_JOB_ID=7")

			block, site := describe(t, m)

			if site.Launcher != test.launcher || strings.Join(site.PMI, " ") != test.pmi {
				t.Errorf("got %+v", site)
			}
			expectNote(t, block, "pmi", test.note)
		})
	}
}

func TestSchedulers(t *testing.T) {
	pbs := files{"etc/pbs.conf": "PBS_SERVER=head", "bin/qsub": script("")}
	mpi := files{"bin/mpirun": script(""), "bin/mpiexec": script("")}
	slurm := files{"bin/srun": script("echo 'srun: pmi2'")}
	inJob := []string{"PBS_ENVIRONMENT=PBS_BATCH"}

	for name, test := range map[string]struct {
		tree files
		env  []string

		scheduler, launcher, note, remark string
	}{
		"PBS":             {tree: mergeFiles(pbs, mpi), scheduler: "pbs", launcher: "mpiexec", remark: "--qsub QUEUE"},
		"PBS, and no MPI": {tree: pbs, env: inJob, scheduler: "pbs", note: "load an MPI's module"},
		"PALS": {
			tree: files{"etc/pbs.conf": "", "pals/bin/mpiexec": script(""), "bin/mpiexec": "-> pals/bin/mpiexec"},
			env:  inJob, scheduler: "pbs", launcher: "mpiexec", note: "PALS",
		},
		"a PBS job with srun": {tree: mergeFiles(pbs, mpi, slurm), env: inJob, scheduler: "pbs", launcher: "mpiexec"},
		"PBS with a broken srun": {
			tree:      mergeFiles(pbs, mpi, files{"bin/srun": script("exit 1")}),
			scheduler: "pbs", launcher: "mpiexec", remark: "--qsub QUEUE",
		},
		"Slurm that replaced PBS": {tree: mergeFiles(pbs, mpi, slurm), launcher: "srun", remark: "--srun PARTITION"},
		"Grid Engine":             {tree: mergeFiles(mpi, files{"bin/qsub": script("")}), launcher: "mpirun"},
	} {
		t.Run(name, func(t *testing.T) {
			block, site := describe(t, newMachine(t, test.tree, test.env...))

			remarks := strings.Join(block.Remarks, "")
			hasRemark := strings.Contains(remarks, test.remark) && (remarks == "") == (test.remark == "")
			if site.Scheduler != test.scheduler || site.Launcher != test.launcher || !hasRemark {
				t.Errorf("got\n%s", block.HCL())
			}
			expectNote(t, block, "launcher", test.note)
		})
	}
}
