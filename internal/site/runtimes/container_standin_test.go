package runtimes_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stackbuild/test/check"
)

// This file has what all stand-ins share. A stand-in is the test's own executable, started under another name.
// It isolates nothing, so it needs no privileges. runtime_standins_test.go has each runtime's behaviour.

// programs are the stand-ins by name. python is the image's, and the others are the host's.
var programs = map[string]func(args []string){
	"srun":        srun,
	"mpirun":      mpirun,
	"apptainer":   apptainer,
	"singularity": apptainer,
	"sarus":       sarus,
	"shifter":     shifter,
	"podman-hpc":  podmanHPC,
	"enroot":      enroot,
	"python":      python,
}

func TestMain(m *testing.M) {
	name := filepath.Base(os.Args[0])
	if program, found := programs[name]; found {
		log.SetFlags(0)
		log.SetPrefix(name + ": ")
		program(os.Args[1:])
		return
	}
	m.Run()
}

// An image is the content of the file that a stand-in takes for an image. It also describes the cluster.
type image struct {
	Env map[string]string
	// ProfilePATH is the PATH that the image's /etc/profile sets.
	ProfilePATH string
	// FileSystem is the directory that holds the user's files. A container has only the parts that are mounted.
	FileSystem string
	// IsPremounted is set if the configuration of Sarus or Shifter mounts FileSystem in every container.
	IsPremounted bool
	HasNoDriver  bool
}

func readImage(path string) image {
	var read image
	if err := json.Unmarshal(check.Must(os.ReadFile(path)), &read); err != nil {
		log.Fatal(err)
	}
	return read
}

type mount struct {
	Source, Target string
	ReadOnly       bool
}

// covers reports whether a path of the container is inside the mount. The tests' files stand for a cluster's
// file system, so they do not count as part of /tmp.
func (m mount) covers(path string) bool {
	return m.Target != "/tmp" && strings.HasPrefix(path+"/", m.Target+"/")
}

// A container is what a stand-in sets up, and what python then reports.
type container struct {
	Env     map[string]string
	Dir     string
	Args    []string
	Mounts  []mount
	Devices []string
	// Hooks lists what the runtime brought in from the host: gpu, mpi or nccl.
	Hooks  []string
	IsRoot bool
}

// hookLibraries has the value that each hook gives LD_LIBRARY_PATH.
var hookLibraries = map[string]string{
	"mpi":  "/opt/udiImage/modules/mpich",
	"nccl": "/opt/udiImage/modules/nccl-plugin/lib",
}

// setupVariable carries a container's description to python.
const setupVariable = "STAND_IN_SETUP"

func (c *container) addHook(name string) {
	c.Hooks = append(c.Hooks, name)
	if dir, found := hookLibraries[name]; found {
		c.Env["LD_LIBRARY_PATH"] = dir
	}
}

func (c *container) addMount(added mount) {
	if _, err := os.Stat(added.Source); err != nil {
		log.Fatalf("cannot mount: %v", err)
	}
	c.Mounts = append(c.Mounts, added)
}

// has reports whether the container has a path of the host in its own place.
func (c *container) has(path string) bool {
	return slices.ContainsFunc(c.Mounts, func(m mount) bool { return m.Source == m.Target && m.covers(path) })
}

// run runs the container's command. Two substitutions take the place of mounts: a variable that names an unmounted
// directory gets a path that does not exist, and a script's path of a mount point becomes a link to the source.
func (c *container) run(from image) {
	for name, value := range c.Env {
		if strings.HasPrefix(value, from.FileSystem) && !c.has(value) {
			c.Env[name] = "/unmounted" + value
		}
	}
	links := check.Must(os.MkdirTemp(filepath.Dir(from.FileSystem), "mounts"))
	for _, each := range c.Mounts {
		isTopLevelAlias := each.Source != each.Target && filepath.Dir(each.Target) == "/"
		if isTopLevelAlias && c.Args[0] == "sh" && os.Symlink(each.Source, links+each.Target) == nil {
			c.Args[2] = strings.ReplaceAll(c.Args[2], each.Target, links+each.Target)
		}
	}

	setup := container{Mounts: c.Mounts, Devices: c.Devices, Hooks: c.Hooks, IsRoot: c.IsRoot}
	c.Env[setupVariable] = string(check.Must(json.Marshal(setup)))
	runProgram(c.Args, c.Env, c.Dir)
}

// runProgram runs a command that it finds on the PATH of env, and exits with its status if it fails.
func runProgram(args []string, env map[string]string, dir string) {
	cmd := exec.Command("/usr/bin/env", args...)
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Dir = dir
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr

	var failure *exec.ExitError
	if err := cmd.Run(); errors.As(err, &failure) {
		os.Exit(failure.ExitCode())
	} else if err != nil {
		log.Fatal(err)
	}
}

// python prints its container as a line of JSON.
func python(args []string) {
	var report container
	if err := json.Unmarshal([]byte(os.Getenv(setupVariable)), &report); err != nil {
		log.Fatalf("not in a container: %v", err)
	}
	report.Env = environ(setupVariable)
	report.Dir = check.Must(filepath.EvalSymlinks(check.Must(os.Getwd())))
	report.Args = args
	fmt.Printf("%s\n", check.Must(json.Marshal(report)))
}

// environ returns the process's variables, but for some.
func environ(without ...string) map[string]string {
	env := map[string]string{}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); !slices.Contains(without, name) {
			env[name] = value
		}
	}
	return env
}

// merged returns the variables of all the maps. The last to have a name wins.
func merged(envs ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, env := range envs {
		maps.Copy(all, env)
	}
	return all
}

// An option is --NAME or --NAME=VALUE.
type option struct{ name, value string }

// parseOptions reads the options at the start of a command line, and returns the rest. It fails for one that is not
// known. A known name that ends in = takes a value, which may also be the next argument.
func parseOptions(args []string, known ...string) (options []option, rest []string) {
	for strings.HasPrefix(args[0], "-") {
		name, value, hasValue := strings.Cut(args[0], "=")
		args = args[1:]
		switch {
		case name == "--":
			return options, args
		case slices.Contains(known, name+"=") && !hasValue:
			value, args = args[0], args[1:]
		case !slices.Contains(known, name) && !slices.Contains(known, name+"="):
			log.Fatalf("unknown option %s", name)
		}
		options = append(options, option{name, value})
	}
	return options, args
}
