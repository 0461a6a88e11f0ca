package runtimes_test

import (
	"cmp"
	"encoding/csv"
	"log"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"stackbuild/test/check"
)

// Each function here behaves as its program's source or manual says, in what matters to a launch line.

// ranks is the number of tasks that a launcher starts.
const ranks = 2

func mpirun(args []string) {
	_, command := parseOptions(args, "-np=")
	for rank := range ranks {
		runProgram(command, merged(environ(), map[string]string{"PMIX_RANK": strconv.Itoa(rank)}), "")
	}
}

// srun has the plugins of Pyxis and of the Container Engine. Of an option that is repeated, the last counts.
func srun(args []string) {
	options, command := parseOptions(args, "--mpi=", "--ntasks=", "--nodes=", "--ntasks-per-node=", "--export=",
		"--gpus-per-node=", "--container-image=", "--container-mounts=", "--environment=")
	values := map[string]string{}
	for _, each := range options {
		values[each.name] = each.value
	}

	for rank := range ranks {
		env := merged(environ(), map[string]string{"PMIX_RANK": strconv.Itoa(rank), "SLURM_STEP_NUM_NODES": "2"})
		switch {
		case values["--environment"] != "":
			containerEngine(values["--environment"], env, command)
		case values["--container-image"] != "":
			from := readImage(values["--container-image"])
			mounts := strings.FieldsFunc(values["--container-mounts"], func(r rune) bool { return r == ',' })
			pyxisContainer(from, env, mounts, command).run(from)
		default:
			runProgram(command, env, "")
		}
	}
}

// parseColonMount reads SOURCE[:TARGET[:ro]].
func parseColonMount(text string) mount {
	fields := append(strings.Split(text, ":"), "", "")
	if !slices.Contains([]string{"", "ro"}, fields[2]) {
		log.Fatalf("invalid mount %s", text)
	}
	return mount{Source: fields[0], Target: cmp.Or(fields[1], fields[0]), ReadOnly: fields[2] == "ro"}
}

// parseDockerMount reads a line of CSV such as type=bind,source=A,destination=B,readonly.
func parseDockerMount(text string) mount {
	var parsed mount
	for _, field := range check.Must(csv.NewReader(strings.NewReader(text)).Read()) {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "source":
			parsed.Source = value
		case "destination":
			parsed.Target = value
		case "readonly":
			parsed.ReadOnly = true
		case "type":
		default:
			log.Fatalf("invalid mount %s", text)
		}
	}
	return parsed
}

// apptainer passes on the host's variables unless a switch forbids it, and mounts the start directory.
func apptainer(args []string) {
	options, rest := parseOptions(args[1:], "--nv", "--bind=", "--mount=")
	from := readImage(rest[0])
	host := environ("PATH", "LD_LIBRARY_PATH")
	if os.Getenv("APPTAINER_CLEANENV") != "" {
		host = nil
	}

	c := container{Env: merged(host, from.Env), Dir: check.Must(os.Getwd()), Args: rest[1:]}
	c.addMount(mount{Source: c.Dir, Target: c.Dir})
	for _, each := range options {
		switch each.name {
		case "--nv":
			c.addHook("gpu")
		case "--bind":
			c.addMount(parseColonMount(each.value))
		case "--mount":
			c.addMount(parseDockerMount(each.value))
		}
	}
	c.run(from)
}

// setuidContainer returns the start of a container under Sarus or Shifter. Both pass on the host's variables, but for
// those that the loader takes from a setuid program, and let the image's win.
func setuidContainer(from image, command []string) container {
	c := container{Env: merged(environ("TMPDIR", "LD_LIBRARY_PATH", "LD_PRELOAD"), from.Env), Dir: "/", Args: command}
	if from.IsPremounted {
		c.addMount(mount{Source: from.FileSystem, Target: from.FileSystem})
	}
	return c
}

// addUsersMount refuses what Sarus and Shifter both do: a reserved mount point, or one inside another mount.
func (c *container) addUsersMount(added mount) {
	if strings.HasPrefix(added.Target, "/etc") || strings.HasPrefix(added.Target, "/var") {
		log.Fatalf("users cannot mount on %s", added.Target)
	}
	if slices.ContainsFunc(c.Mounts, func(earlier mount) bool { return earlier.covers(added.Target) }) {
		log.Fatalf("%s is not on a device that may take mounts", added.Target)
	}
	c.addMount(added)
}

func (c *container) setVariable(assignment string) {
	name, value, _ := strings.Cut(assignment, "=")
	c.Env[name] = value
}

// sarus starts in the root directory, with a /dev of its own.
func sarus(args []string) {
	options, rest := parseOptions(args[1:], "--mpi", "--mount=", "--device=", "--env=")
	from := readImage(rest[0])
	c := setuidContainer(from, rest[1:])
	for _, each := range options {
		switch each.name {
		case "--mpi":
			c.addHook("mpi")
		case "--mount":
			c.addUsersMount(parseDockerMount(each.value))
		case "--device":
			c.Devices = append(c.Devices, each.value)
		case "--env":
			c.setVariable(each.value)
		}
	}
	c.run(from)
}

// shifter has NERSC's modules. It looks for a volume's source among the mounts of its configuration.
func shifter(args []string) {
	options, command := parseOptions(args, "--image=", "--module=", "--volume=", "--env=")
	imageOption := options[slices.IndexFunc(options, func(each option) bool { return each.name == "--image" })]
	from := readImage(imageOption.value)
	c := setuidContainer(from, command)
	if dir := check.Must(os.Getwd()); c.has(dir) {
		c.Dir = dir
	}

	modules := "gpu,mpich"
	for _, each := range options {
		switch each.name {
		case "--module":
			modules = each.value
		case "--volume":
			volume := parseColonMount(each.value)
			if !c.has(volume.Source) {
				log.Fatalf("cannot find the volume %s", volume.Source)
			}
			c.addUsersMount(volume)
		case "--env":
			c.setVariable(each.value)
		}
	}
	hooks := map[string]string{"gpu": "gpu", "mpich": "mpi", "nccl-plugin": "nccl"}
	for module := range strings.SplitSeq(modules, ",") {
		if module != "none" {
			c.addHook(hooks[module])
		}
	}
	c.run(from)
}

// podmanHPC starts in the root directory, as root, with a /dev of its own and only the variables that are named.
// It takes its own flags from anywhere before a double dash.
func podmanHPC(args []string) {
	var hooks, podmanArgs []string
	for i, arg := range args[1:] {
		if slices.Contains([]string{"--gpu", "--mpi", "--nccl"}, arg) && !slices.Contains(args[:i+1], "--") {
			hooks = append(hooks, arg[2:])
		} else {
			podmanArgs = append(podmanArgs, arg)
		}
	}
	options, rest := parseOptions(podmanArgs, "--rm", "--interactive", "--network=", "--ipc=", "--pid=",
		"--userns=", "--group-add=", "--env=", "--mount=", "--device=")
	from := readImage(rest[0])

	c := container{Env: merged(from.Env), Dir: "/", Args: rest[1:], IsRoot: true}
	for _, hook := range hooks {
		c.addHook(hook)
	}
	if slices.Contains(hooks, "mpi") == slices.Contains(options, option{"--network", "host"}) {
		log.Fatal("the host's network must be asked for exactly once, by an option or by the module for MPI")
	}
	for _, each := range options {
		switch each.name {
		case "--userns":
			c.IsRoot = each.value != "keep-id"
		case "--device":
			c.Devices = append(c.Devices, each.value)
		case "--mount":
			added := parseDockerMount(each.value)
			if slices.ContainsFunc(c.Mounts, func(earlier mount) bool { return earlier.Target == added.Target }) {
				log.Fatalf("%s is mounted twice", added.Target)
			}
			c.addMount(added)
		case "--env":
			prefix, isPattern := strings.CutSuffix(each.value, "*")
			for name, value := range environ() {
				if name == each.value || isPattern && strings.HasPrefix(name, prefix) {
					c.Env[name] = value
				}
			}
		}
	}
	c.run(from)
}

// finishEnroot does what enroot does last: its hook for GPUs, and a login shell. host has enroot's own variables.
func (c *container) finishEnroot(from image, host map[string]string) {
	if cmp.Or(host["NVIDIA_VISIBLE_DEVICES"], c.Env["NVIDIA_VISIBLE_DEVICES"], "void") != "void" && from.HasNoDriver {
		log.Fatal("the hook for GPUs finds no driver")
	}
	if host["ENROOT_LOGIN_SHELL"] != "no" {
		c.Env["PATH"] = from.ProfilePATH
	}
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// enroot starts in the root directory, with only the variables that are named. A mount is an entry of fstab.
func enroot(args []string) {
	options, rest := parseOptions(args[1:], "--env=", "--mount=")
	from := readImage(rest[0])
	c := container{Env: merged(from.Env), Dir: "/", Args: rest[1:]}
	for _, each := range options {
		switch fields := strings.Split(strings.ReplaceAll(each.value, `\040`, " "), ":"); {
		case each.name == "--env" && variableName.MatchString(each.value):
			c.Env[each.value] = os.Getenv(each.value)
		case each.name == "--mount" && len(fields) == 4 && !strings.Contains(each.value, " "):
			c.addMount(mount{Source: fields[0], Target: fields[1], ReadOnly: strings.HasSuffix(fields[3], ",ro")})
		default:
			log.Fatalf("invalid argument %s", each.value)
		}
	}
	c.finishEnroot(from, environ())
	c.run(from)
}

// pyxisContainer starts in the root directory, with all of a task's variables. The image's win.
func pyxisContainer(from image, task map[string]string, mounts, command []string) *container {
	c := &container{Env: merged(task, from.Env), Dir: "/", Args: slices.Clone(command)}
	for _, text := range mounts {
		c.addMount(parseColonMount(text))
	}
	c.finishEnroot(from, task)
	return c
}

var edfReference = regexp.MustCompile(`\$\$|\$\{\w+\}`)

// containerEngine reads an EDF, in which ${NAME} is a variable, $$ is a dollar sign, and an empty value unsets.
func containerEngine(path string, task map[string]string, command []string) {
	var edf struct {
		Image, Workdir string
		Mounts         []string
		Env            map[string]string
		Annotations    map[string]map[string]map[string]map[string]string
	}
	if !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "./") {
		log.Fatalf("%s is not on the search path", path)
	}
	if err := toml.NewDecoder(check.Must(os.Open(path))).DisallowUnknownFields().Decode(&edf); err != nil {
		log.Fatal(err)
	}
	expand := func(text string) string {
		return edfReference.ReplaceAllStringFunc(text, func(reference string) string {
			value, isSet := task[strings.Trim(reference, "${}")]
			if !isSet && reference != "$$" {
				log.Fatalf("%s is not defined", reference)
			}
			return cmp.Or(value, "$")
		})
	}
	for i, text := range edf.Mounts {
		edf.Mounts[i] = expand(text)
	}

	from := readImage(expand(edf.Image))
	c := pyxisContainer(from, merged(task, edf.Env), edf.Mounts, command)
	c.Dir = cmp.Or(expand(edf.Workdir), c.Dir)
	for name, value := range edf.Env {
		c.Env[name] = expand(value)
		if value == "" {
			delete(c.Env, name)
		}
	}
	// This hook puts its libraries in the linker cache.
	if edf.Annotations["com"]["hooks"]["aws_ofi_nccl"]["enabled"] == "true" {
		c.Hooks = append(c.Hooks, "nccl")
	}
	c.run(from)
}
