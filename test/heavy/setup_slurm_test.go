//go:build heavy

package heavy

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"stackbuild/internal/base/quote"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

// slurmPackages make a cluster.
// The pmix plugin opens the unversioned libpmix.so, which only libpmix-dev has.
var slurmPackages = []string{"slurmctld", "slurmd", "slurm-client", "munge", "libpmix-dev", "iproute2"}

// installWithoutServices installs Debian packages. It forbids daemons through a policy-rc.d that only its own
// mount namespace sees. The empty file beneath it is not executable, so it means nothing to others.
const installWithoutServices = `
	[ "$(dpkg-query -Wf '${db:Status-Status}\n' "$@" | grep -cx installed)" = $# ] && exit
	policy=/usr/sbin/policy-rc.d
	[ -e $policy ] || { touch $policy; trap 'umount $policy; rm $policy' EXIT; }
	printf '#!/bin/sh\nexit 101\n' >"$0"
	chmod +x "$0"
	mount --bind "$0" $policy
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"`

// slurmConf is what all test clusters have in common.
const slurmConf = `ClusterName=t
AuthInfo=socket=DIR/munge.socket
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
MpiDefault=none
MailProg=/bin/true
KillWait=2
MessageTimeout=30
ReturnToService=2
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool-%n
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/slurmd-%n.pid
PartitionName=p Nodes=ALL Default=YES State=UP
`

// A topology describes the nodes of a cluster.
type topology struct {
	// conf is added to slurm.conf.
	conf string
	// setup is a script that makes the network, and startNodes is one that starts each slurmd.
	setup, startNodes string
	// hasOwnMounts is set if setup mounts something that commands on the cluster must see.
	hasOwnMounts bool
}

// oneNode has a node of 4 CPUs, whose network is only loopback.
// Slurm looks names up with AI_ADDRCONFIG, which finds nothing while 127.0.0.1 is the only address.
var oneNode = topology{
	conf: `SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
`,
	setup: `
	hostname localhost
	ip link set lo up
	ip address add 127.0.0.2/8 dev lo`,
	startNodes: `slurmd -D &`,
}

// twoNodes has the hosts node08 and node09, which a cable joins. The first is also the login node.
// Each claims 16 CPUs, some scratch space, and 4 GPUs, whose devices are copies of /dev/null.
//
// `/run/on HOST COMMAND...` runs a command on a host. /run/ssh does so as ssh would: from the root directory,
// with none of the caller's variables. Each host has a /sys of its own, in which slurmd must still find the cgroups.
var twoNodes = topology{
	conf: `SlurmctldHost=node08
GresTypes=gpu,lscratch
TmpFS=/run/tmp/%n
NodeName=node[08-09] CPUs=16 Gres=gpu:a100:4,lscratch:100
`,
	setup: `
	mount -t tmpfs none /run
	printf '127.0.0.1 localhost\n10.9.0.8 node08\n10.9.0.9 node09\n' >/run/hosts
	mount --bind /run/hosts /etc/hosts
	hostname node08
	mkdir /run/cgroup
	mount --rbind /sys/fs/cgroup /run/cgroup
	mount -t sysfs none /sys
	mount --rbind /run/cgroup /sys/fs/cgroup
	ip netns attach node08 $$
	ip netns add node09
	ip link add cable type veth peer name cable netns node09
	for n in 8 9; do
		ip -n node0$n address add 10.9.0.$n/24 dev cable
		for link in lo cable; do ip -n node0$n link set $link up; done
	done

	cat >/run/on <<-'END'
		#!/bin/sh
		exec /bin/ip netns exec "$1" unshare --uts --ipc sh -ec '
			hostname "$0"
			mount --rbind /run/cgroup /sys/fs/cgroup
			exec "$@"' "$@"
	END
	cat >/run/ssh <<-'END'
		#!/bin/sh
		while [ "${1#-}" != "$1" ]; do shift; done
		host=$1; shift
		cd /
		exec env -i PATH=/usr/bin:/bin HOME=/run/home APPTAINER_USERNS=1 /run/on "$host" sh -c "$*"
	END
	chmod +x /run/on /run/ssh
	mkdir -p /run/home /run/palsd /run/tmp/node08 /run/tmp/node09
	for n in 0 1 2 3; do cp -a /dev/null /run/gpu$n; done
	cat >gres.conf <<-'END'
		Name=gpu Type=a100 File=/run/gpu[0-3] Flags=nvidia_gpu_env
		Name=lscratch Count=100 Flags=CountOnly
	END`,
	startNodes:   `for node in node08 node09; do /run/on $node slurmd -D & done`,
	hasOwnMounts: true,
}

// slurmController starts the daemons that a cluster has only one of.
const slurmController = `
	munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
		--pid-file="$PWD/munged.pid" --seed-file="$PWD/munge.seed" &
	until [ -S munge.socket ]; do kill -0 $!; sleep 0.05; done
	slurmctld -D &`

// A cluster is a real Slurm named t, whose partition p has all its nodes.
type cluster struct {
	// wrapper is put before a command to run it on the cluster's network, which leads nowhere else.
	wrapper []string
	env     []string
}

// startSlurm starts a cluster of one node.
func startSlurm(t *testing.T) cluster {
	t.Helper()
	return startCluster(t, oneNode)
}

// startCluster starts a cluster, and waits until its nodes are idle.
func startCluster(t *testing.T, nodes topology) cluster {
	t.Helper()
	unshare := debianProgram(t, "unshare", "util-linux")
	dir := harness.TempDir(t)
	installArgs := []string{"--mount", "sh", "-ec", installWithoutServices, filepath.Join(dir, "policy")}
	harness.Output(t, exec.CommandContext(t.Context(), unshare, append(installArgs, slurmPackages...)...))

	conf := filepath.Join(dir, "slurm.conf")
	check.NoError(t, os.Chmod(dir, 0o755))
	check.NoError(t, os.WriteFile(conf, []byte(strings.ReplaceAll(nodes.conf+slurmConf, "DIR", dir)), 0o644))
	check.NoError(t, os.WriteFile(filepath.Join(dir, "munge.key"), []byte(rand.Text()+rand.Text()), 0o600))
	env := []string{"SLURM_CONF=" + conf}

	// In a PID namespace, the daemons and every job end with the first process.
	var log harness.Buffer
	script := strings.Join([]string{nodes.setup, slurmController, nodes.startNodes, "touch started", "wait"}, "\n")
	daemons := exec.Command(unshare, "--net", "--uts", "--pid", "--mount-proc", "--kill-child", "bash", "-ec", script)
	daemons.Dir = dir
	daemons.Stdout = &log
	daemons.Stderr = &log
	daemons.Env = append([]string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, env...)
	daemons.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check.NoError(t, daemons.Start())
	t.Cleanup(func() {
		_ = daemons.Process.Kill()
		_ = daemons.Wait()
		if t.Failed() {
			t.Logf("Slurm's log:\n%s", &log)
		}
	})

	pid := strconv.Itoa(daemons.Process.Pid)
	nsenter := []string{debianProgram(t, "nsenter", "util-linux"), "--target", pid, "--net", "--uts"}
	if nodes.hasOwnMounts {
		// These mounts include the /proc of the cluster's PID namespace.
		nsenter = append(nsenter, "--mount", "--pid=/proc/"+pid+"/ns/pid_for_children")
	}
	c := cluster{wrapper: append(nsenter, "--"), env: env}
	if !waitUntil(func() bool { return c.isIdle(t, dir) }) {
		t.Fatal("Slurm's nodes did not come up")
	}
	return c
}

func (c cluster) isIdle(t *testing.T, dir string) bool {
	t.Helper()
	// Until the daemons have started, the wrapper might lead to the host's network.
	if _, err := os.Stat(filepath.Join(dir, "started")); err != nil {
		return false
	}
	state, _ := c.run(t, dir, nil, "sinfo --noheader --format=%t")
	return state == "idle\n"
}

// run runs a bash script as on a login node, and returns both of its streams and its exit status.
func (c cluster) run(t *testing.T, dir string, env []string, script string) (output string, status int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()

	// Entering a mount namespace leaves the directory.
	inDir := "cd " + quote.Shell(dir) + "\n" + script
	line := slices.Concat(c.wrapper, []string{check.Must(exec.LookPath("bash")), "-c", inDir})
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Dir = dir
	// If the tests themselves run in a job, its variables describe another cluster.
	inherited := slices.DeleteFunc(os.Environ(), jobVariable.MatchString)
	cmd.Env = slices.Concat(inherited, c.env, env)
	cmd.WaitDelay = time.Second

	text, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s: %v\n%s", script, err, text)
	}
	return string(text), cmd.ProcessState.ExitCode()
}

var jobVariable = regexp.MustCompile(`^(SLURM|SBATCH_|SRUN_|PMI|PBS_|MASTER_)`)
