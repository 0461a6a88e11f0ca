package stack

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/set"
)

// siteAttributes are the attributes of a site block, and of a partition block inside it.
var siteAttributes = []string{
	"glibc", "cpu", "driver", "gpus", "gpus_per_node", "fabric", "runtime", "scheduler", "launcher", "pmi",
	"mpi", "mpi_library", "mpi_mode", "wi4mpi", "wi4mpi_root", "nccl_plugin", "libfabric", "libfabric_library",
	"sbatch", "qsub", "binds", "env",
}

const maxGPUsPerNode = 1024

// decodeSiteBlocks decodes site blocks. A partition inherits every attribute that it does not set from its site.
func (d *decoder) decodeSiteBlocks(blocks hcl.Blocks) sitesByName {
	sites := sitesByName{}
	for _, block := range d.uniqueBlocks(blocks) {
		content := d.content(block.Body, siteAttributes, namedBlocks("partition")...)
		site := d.applySiteAttributes(abi.Site{Name: d.blockName(block)}, content.Attributes)
		sites[site.Name] = []abi.Site{withoutIdleDriver(site)}

		for _, partitionBlock := range d.uniqueBlocks(content.Blocks) {
			partition := d.applySiteAttributes(site, d.attributes(partitionBlock, nil, siteAttributes...))
			partition = withoutIdleDriver(partition)
			partition.Partition = d.blockName(partitionBlock)
			partition.Name = site.Name + "." + partition.Partition
			sites[site.Name] = append(sites[site.Name], partition)
			sites[partition.Name] = []abi.Site{partition}
		}
	}
	return sites
}

// withoutIdleDriver drops the driver of a site that has no GPUs, since no job there can load it.
// A partition usually inherits that driver, and a site may give it for its partitions.
func withoutIdleDriver(site abi.Site) abi.Site {
	if site.NoGPUs {
		site.Driver = ""
	}
	return site
}

// applySiteAttributes returns a copy of site in which the attributes have replaced their fields.
func (d *decoder) applySiteAttributes(site abi.Site, attributes hcl.Attributes) abi.Site {
	for name, attribute := range attributes {
		switch name {
		case "glibc":
			site.GLIBC = decodeOne(d, attribute, parseDottedVersion)
		case "cpu":
			site.CPU = set.Sorted(decodeList(d, attribute, parseCPUFlags)...)
		case "driver":
			site.Driver = decodeOne(d, attribute, parseDottedVersion)
		case "gpus":
			site.GPUs = set.Sorted(decodeList(d, attribute, parseArchitecture))
			site.NoGPUs = len(site.GPUs) == 0
		case "gpus_per_node":
			site.GPUsPerNode = decodeOne(d, attribute, numberBetween(0, maxGPUsPerNode))
		case "fabric":
			site.Fabric = decodeOne(d, attribute, oneOf(abi.Fabrics...))
		case "runtime":
			site.Runtime = decodeOne(d, attribute, oneOf(abi.Runtimes...))
		case "scheduler":
			site.Scheduler = decodeOne(d, attribute, oneOf(abi.Slurm, abi.PBS))
		case "launcher":
			site.Launcher = decodeOne(d, attribute, oneOf(abi.Launchers...))
		case "pmi":
			site.PMI = set.Sorted(decodeList(d, attribute, parsePMI))
		case "mpi":
			mpi, constraint := SplitMPI(decodeOne(d, attribute, parseHostMPI))
			site.MPI = mpi
			site.MPIVersion = constraint.Prefix()
		case "mpi_library":
			site.MPILibrary = decodeOne(d, attribute, parseAbsolutePath)
		case "mpi_mode":
			site.MPIMode = decodeOne(d, attribute, oneOf(abi.Hybrid, abi.Bind, abi.Wi4MPI))
		case "wi4mpi":
			site.Wi4MPI = decodeOne(d, attribute, parseDottedVersion)
		case "wi4mpi_root":
			site.Wi4MPIRoot = decodeOne(d, attribute, parseAbsolutePath)
		case "nccl_plugin":
			site.NCCLPlugin = decodeOne(d, attribute, parseNCCLPlugin)
		case "libfabric":
			site.Libfabric = decodeOne(d, attribute, parseDottedVersion)
		case "libfabric_library":
			site.LibfabricLibrary = decodeOne(d, attribute, parseAbsolutePath)
		case "sbatch":
			site.Sbatch = decodeList(d, attribute, sbatchOptions.parse)
		case "qsub":
			site.Qsub = decodeList(d, attribute, qsubOptions.parse)
		case "binds":
			site.Binds = decodeList(d, attribute, parseBind)
		case "env":
			// A partition adds to the variables of its site.
			merged := map[string]string{}
			maps.Copy(merged, site.Env)
			maps.Copy(merged, d.decodeMap(attribute, checkEnvName))
			site.Env = merged
		}
	}

	bindsHaveComma := strings.Contains(strings.Join(site.Binds, ""), ",")
	if binds := attributes["binds"]; binds != nil && site.Runtime == abi.Enroot && bindsHaveComma {
		d.errorf(binds.Expr.Range(), "Invalid binds", "enroot cannot bind a path with a comma. Bind a link to it.")
	}
	return site
}

var (
	cpuFlagPattern = regexp.MustCompile(`^[a-z0-9_]+$`)
	// cpuFlagCleaner splits at commas, and turns "sse4.2" into "sse4_2" and "avx-512f" into "avx512f".
	cpuFlagCleaner = strings.NewReplacer(",", " ", ".", "_", "-", "")
)

// parseCPUFlags accepts one flag, or several, as in a line that was pasted from /proc/cpuinfo.
func parseCPUFlags(text string) ([]string, error) {
	flags := strings.Fields(cpuFlagCleaner.Replace(strings.ToLower(text)))
	isInvalid := func(flag string) bool { return !cpuFlagPattern.MatchString(flag) }
	if len(flags) == 0 || slices.ContainsFunc(flags, isInvalid) {
		return nil, fmt.Errorf(`%q is not a CPU flag; write it as /proc/cpuinfo does, such as "avx2"`, text)
	}
	return flags, nil
}

// pmixPluginPattern matches the names that `srun --mpi=list` prints for pmix, such as pmix_v4.
var pmixPluginPattern = regexp.MustCompile(`^pmix_?v?\d*$`)

func parsePMI(text string) (string, error) {
	name := strings.ReplaceAll(strings.ToLower(text), "-", "")
	if pmixPluginPattern.MatchString(name) {
		return "pmix", nil
	}
	return oneOf("pmix", "pmi2", "pmi1", "cray_shasta", None)(name)
}

// hostMPINames lists the MPIs that a site may have.
var hostMPINames = []string{"openmpi", "mpich", "mvapich", "intelmpi", "craympich", "parastation", "hpcx", "spectrum"}

func parseHostMPI(text string) (string, error) {
	mpi, err := parseMPIAmong(hostMPINames, text)
	if err != nil {
		return "", err
	}
	if _, constraint := SplitMPI(mpi); constraint != "" && constraint.Prefix() == "" {
		return "", errors.New(`a site has one release, not a range; write it as "openmpi==4.1.4"`)
	}
	return mpi, nil
}

// secondOptionPattern matches text in which another option starts before any quote.
var secondOptionPattern = regexp.MustCompile(`^[^"']* -`)

// submitOptions describes the options of a scheduler's command for submitting a job.
type submitOptions struct {
	command string
	// directive starts the lines of a job script that hold options.
	directive string
	example   string
}

var (
	sbatchOptions = submitOptions{command: "sbatch", directive: "#SBATCH", example: `["--account=ml", "--time=10"]`}
	qsubOptions   = submitOptions{command: "qsub", directive: "#PBS", example: `["-A ml", "-l filesystems=home"]`}
)

// parse accepts one option, which may have been pasted from a job script.
// It becomes a line of a job script again, so it may not hold a control character.
func (o submitOptions) parse(text string) (string, error) {
	option := strings.TrimSpace(strings.TrimPrefix(text, o.directive))
	isOneOption := strings.HasPrefix(option, "-") && !secondOptionPattern.MatchString(option)
	if !isOneOption || strings.ContainsFunc(option, unicode.IsControl) {
		return "", fmt.Errorf("%q is not one option of %s; list each by itself, as %s", option, o.command, o.example)
	}
	return option, nil
}

func parseNCCLPlugin(text string) (string, error) {
	if strings.EqualFold(text, abi.RuntimeHook) {
		return abi.RuntimeHook, nil
	}
	if !strings.HasPrefix(text, "/") {
		return "", fmt.Errorf(`%q is not a plugin; give the absolute path of libnccl-net.so, `+
			`or "hook" if the container runtime brings it in`, text)
	}
	return parseAbsolutePath(text)
}

// bindPattern matches /PATH, /HOST:/IMAGE, and the latter followed by :ro or :rw.
var bindPattern = regexp.MustCompile(`^/[^:]*(:/[^:]*(:r[ow])?)?$`)

func parseBind(text string) (string, error) {
	if !bindPattern.MatchString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf(`%q is not a bind; write "/PATH", "/HOST:/IMAGE" or "/HOST:/IMAGE:ro"`, text)
	}
	return text, nil
}
