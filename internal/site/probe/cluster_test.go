package probe

import (
	"reflect"
	"testing"
	"time"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
)

func TestHoistingDoesNotChangeThePartitions(t *testing.T) {
	cpu := Fields{GLIBC: "2.28", Launcher: "srun", PMI: []string{"pmi2"}, Fabric: "ethernet", MPI: "mpich==4.1"}
	gpu := Fields{
		GLIBC:       "2.28",
		Launcher:    "srun",
		PMI:         []string{"pmix"},
		Fabric:      "infiniband",
		MPI:         "mpich==4.1",
		MPILibrary:  "/opt/libmpi.so.12",
		Driver:      "535.1",
		GPUs:        []int{80},
		GPUsPerNode: 4,
		Runtime:     "sarus",
	}
	site := Block{Name: "s", Partitions: []Block{{Name: "cpu", Fields: cpu}, {Name: "gpu", Fields: gpu}}}

	before := readBack(t, site)
	site.hoistSharedSoftware()
	after := readBack(t, site)

	if !reflect.DeepEqual(after[1:], before[1:]) {
		t.Errorf("the partitions changed from\n%+v to\n%+v", before[1:], after[1:])
	}
	want := abi.Site{Name: "s", GLIBC: "2.28", Launcher: "srun", PMI: []string{"pmi2", "pmix"}}
	if !reflect.DeepEqual(after[0], want) || site.Partitions[1].GLIBC != "" {
		t.Errorf("got\n%s", site.HCL())
	}
}

func TestBadJobsAreRefused(t *testing.T) {
	onePartition := []string{"p"}
	for _, jobs := range []Jobs{
		{Partitions: []string{"a,b"}},
		{Partitions: []string{""}},
		{Partitions: []string{"-Aml"}},
		{Partitions: onePartition, Options: []string{"--account=ml --qos=high"}},
		{Partitions: []string{"a\nb"}},
		{Partitions: []string{"a+b", "a-b"}},
		{Partitions: onePartition, Options: []string{"ml"}},
		{Partitions: onePartition, Options: []string{"-A ml"}},
		{Partitions: onePartition, Options: []string{"--"}},
		{Options: []string{"--account=ml"}},
		{UsesPBS: true, Partitions: onePartition, Options: []string{"--account=ml"}},
		{UsesPBS: true, Partitions: onePartition, Options: []string{"-A ml -q debug"}},
		{UsesPBS: true, Partitions: onePartition, Options: []string{"-V -I"}},
	} {
		jobs.Wait = time.Minute
		if errkind.ExitStatus(jobs.validate()) != errkind.ExitUsage {
			t.Errorf("%+v passed", jobs)
		}
	}

	good := Jobs{
		Partitions: []string{"gpu+", "cpu"},
		Options:    []string{"-Aml", "--exclusive", "--comment=a b"},
		Wait:       time.Second,
	}
	if err := good.validate(); err != nil {
		t.Error(err)
	}
}

func TestANodeWithoutSlurmsClient(t *testing.T) {
	m := newMachine(t, files{"bin/srun": script(`case $1 in
		--mpi=list) echo 'srun: pmi2';;
		*)
			echo 'Welcome {you}'
			echo '{"schema": 1, "site": {"launcher": "mpirun", "gpus": [90]}}'
			echo 'Your job cost 1 credit';;
	esac`)})
	jobs := Jobs{
		Partitions: []string{"gpu+"},
		Options:    []string{"--gres=gpu:1", "-Aml"},
		Wait:       time.Minute,
		program:    m.findProgram("srun"),
	}

	site, err := m.describeCluster(t.Context(), "s", jobs)
	if err != nil {
		t.Fatal(err)
	}

	want := abi.Site{
		Name:      "s.gpu-",
		Partition: "gpu-",
		Launcher:  "srun",
		PMI:       []string{"pmi2"},
		GPUs:      []int{90},
		Sbatch:    []string{"--partition=gpu+", "-Aml"},
	}
	if got := readBack(t, site)[1]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
