package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stackbuild/internal/abi"
	"stackbuild/internal/audit/elffile/elftest"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/report/schema"
	"stackbuild/internal/site/sitecheck"
	"stackbuild/internal/site/wi4mpi"
	"stackbuild/test/check"
	"stackbuild/test/harness"
)

const toOpenMPI = "wi4mpi/libexec/wi4mpi/libwi4mpi_MPICH_OMPI.so"

// checkOn starts to check a target on a site that has some lines, besides those that keep other rules quiet.
func checkOn(t *testing.T, m harness.Machine, target string, lines []string, flags ...string) *harness.Process {
	t.Helper()
	quiet := []string{`runtime = "apptainer"`, `launcher = "mpirun"`, `fabric = "ethernet"`, `cpu = ["avx2"]`}
	site := m.WriteSite(t, "irene", slices.Concat(quiet, lines)...)
	return m.Start(t, append([]string{"check", target, "--site", site}, flags...)...)
}

// outcomeOn returns the outcome of a check that does not fail, with HOST in place of the project's directory.
func outcomeOn(t *testing.T, m harness.Machine, target string, lines []string) sitecheck.SiteOutcome {
	t.Helper()
	var result schema.Check
	checkOn(t, m, target, lines, "--json", "--", "train").Expect(0).Decode(&result)
	outcome := result.Sites[0]
	dir := check.Must(filepath.EvalSymlinks(m.Dir))
	for i, arg := range outcome.Command {
		outcome.Command[i] = strings.ReplaceAll(arg, dir, "HOST")
	}
	return outcome
}

// translationIn returns the arguments of a command that are binds, or variables of Wi4MPI or the loader.
func translationIn(command []string) []string {
	var args []string
	for i, arg := range command {
		isVariable := slices.ContainsFunc([]string{"LD_", "WI4MPI_", "MPI4PY_"}, func(prefix string) bool {
			return strings.HasPrefix(arg, prefix)
		})
		if isVariable || i > 0 && command[i-1] == "--bind" {
			args = append(args, arg)
		}
	}
	return args
}

// A line of this form passed the self-test of tf214-mpich, with Wi4MPI 3.7.1 and Open MPI 4.1.4.
func TestTheLineTranslatesMPICHToOpenMPI(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	outcome := outcomeOn(t, m, m.WriteHorovodImage(t, abi.MPICH), m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI))

	check.Equal(t, outcome.Verdict, abi.OK)
	// The mpirun on the PATH may be Wi4MPI's own script.
	check.Contains(t, strings.Join(outcome.Command, " "), "HOST/mpi/bin/mpirun -np 2 ",
		" PMIX_MCA_gds=hash PMIX_MCA_psec=native ", " OMPI_MCA_btl_vader_single_copy_mechanism=none ")
	check.Equal(t, translationIn(outcome.Command), []string{
		"HOST/" + toOpenMPI + ":/opt/host-mpi/libmpi.so.12:ro",
		"HOST/" + toOpenMPI + ":/opt/env/lib/libmpi.so.12:ro",
		"HOST/" + toOpenMPI + ":/opt/host-mpi/libwi4mpi_MPICH_OMPI.so:ro",
		"HOST/mpi/lib/libmpi.so.40:/opt/host-mpi/libmpi.so.40:ro",
		"HOST/mpi",
		"HOST/mpi/lib/libmpi_mpifh.so.40:/opt/host-mpi/libmpi_mpifh.so.40:ro",
		"LD_LIBRARY_PATH=/opt/host-mpi",
		"WI4MPI_RUN_MPI_C_LIB=/opt/host-mpi/libmpi.so.40",
		"WI4MPI_RUN_MPIIO_C_LIB=/opt/host-mpi/libmpi.so.40",
		"WI4MPI_RUN_MPI_F_LIB=/opt/host-mpi/libmpi_mpifh.so.40",
		"WI4MPI_RUN_MPIIO_F_LIB=/opt/host-mpi/libmpi_mpifh.so.40",
		"WI4MPI_TO=OMPI",
		"MPI4PY_RC_FAST_REDUCE=0",
		"WI4MPI_VERSION=3.7.1",
		"WI4MPI_FROM=MPICH",
		"MPI4PY_MPIABI=mpich",
		"LD_PRELOAD=/opt/host-mpi/libwi4mpi_MPICH_OMPI.so:/opt/host-mpi/libmpi_mpifh.so.40:/opt/host-mpi/libmpi.so.40",
	})
}

func TestTheLineTranslatesToMPICH(t *testing.T) {
	t.Parallel()
	const hostLibraries = ":/opt/host-mpi/libmpifort.so.12:/opt/host-mpi/libmpi.so.12"
	for family, want := range map[string][]string{
		abi.OpenMPI: {
			"/libwi4mpi_OMPI_MPICH.so:/opt/env/lib/libmpi.so.40:ro", "WI4MPI_FROM=OMPI", "MPI4PY_MPIABI=openmpi",
			"LD_PRELOAD=/opt/host-mpi/libwi4mpi_OMPI_MPICH.so" + hostLibraries,
		},
		// Both libraries have one soname, so the host's has to take the place of the image's.
		abi.MPICH: {
			"HOST/mpi/lib/libmpi.so.12:/opt/env/lib/libmpi.so.12:ro", "WI4MPI_FROM=MPICH",
			"LD_PRELOAD=/opt/host-mpi/libwi4mpi_MPICH_MPICH.so" + hostLibraries,
		},
	} {
		m := harness.NewMachine(t)
		outcome := outcomeOn(t, m, m.WriteHorovodImage(t, family), m.WriteWi4MPI(t, "3.7.1", abi.MPICH))
		check.Equal(t, outcome.Verdict, abi.OK)
		line := strings.Join(outcome.Command, " ")
		check.Contains(t, line, append(want, "WI4MPI_TO=MPICH", "MPIR_CVAR_CH4_CMA_ENABLE=0")...)
		check.NotContains(t, line, "OMPI_MCA_")
	}
}

func TestAnEnvironmentPreloadsWi4MPIWhereItIs(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	for name, content := range harness.HorovodFiles(abi.MPICH) {
		m.Write(t, "env/"+name, content)
	}
	check.NoError(t, os.Chmod(m.Path("env/bin/python3.11"), 0o755))

	env := m.Path("env")

	// The name of the project's directory has a space.
	checkOn(t, m, env, m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI)).Expect(errkind.ExitRejected, "LD_PRELOAD cannot name")

	m.Dir = t.TempDir()
	outcome := outcomeOn(t, m, env, m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI))
	line := strings.Join(outcome.Command, " ")
	check.Contains(t, line, "HOST/mpi/bin/mpirun -np 2 ", " WI4MPI_RUN_MPI_C_LIB=HOST/mpi/lib/libmpi.so.40 ",
		" LD_PRELOAD=HOST/"+toOpenMPI+":HOST/mpi/lib/libmpi_mpifh.so.40:HOST/mpi/lib/libmpi.so.40"+
			":HOST/wi4mpi/libexec/wi4mpi/fakelibMPICH/libmpi.so.12 ")
	check.NotContains(t, line, "LD_LIBRARY_PATH")
}

func TestCodeLinkedAgainstWi4MPIGetsItsBackEnd(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	image := m.WriteHorovodImage(t, abi.MPICH, wi4mpi.InterfaceSymbol)
	lines := m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI)
	m.Write(t, "wi4mpi/lib_OMPI/libwi4mpi_OMPI.so", string(elftest.Library{}.Bytes()))

	line := strings.Join(outcomeOn(t, m, image, lines).Command, " ")
	check.Contains(t, line, " WI4MPI_WRAPPER_LIB=/opt/host-mpi/libwi4mpi_OMPI.so ",
		" LD_PRELOAD=/opt/env/lib/libmpi.so.12 ")
	check.NotContains(t, line, ":/opt/env/lib/libmpi.so.12")
}

func TestWi4MPIBefore371IsRefusedForHorovod(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	image := m.WriteHorovodImage(t, abi.MPICH)
	refusal := []string{"error [site-wi4mpi]", "has Wi4MPI 3.7.0, which crashes", "upgraded to 3.7.1"}

	// What is installed counts, and not what the site file claims.
	claimsNewer := append(m.WriteWi4MPI(t, "3.7.0", abi.OpenMPI), `wi4mpi = "3.7.1"`)
	refused := checkOn(t, m, image, claimsNewer).Expect(errkind.ExitRejected, refusal...)
	check.NotContains(t, refused.Stdout(), "LD_PRELOAD")
	claimsOlder := append(m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI), `wi4mpi = "3.7.0"`)
	check.Equal(t, outcomeOn(t, m, image, claimsOlder).Verdict, abi.OK)

	described := []string{`mpi_mode = "wi4mpi"`, `mpi = "openmpi==4.1.4"`, `wi4mpi = "3.7.0"`}
	checkOn(t, m, image, described).Expect(errkind.ExitRejected, refusal...)
	stack := m.WriteStack(t, "tf", `framework = "tensorflow-cpu==2.14.0"`, `mpi = "mpich"`, `sites = ["irene.hcl"]`)
	plan := []string{"plan", stack, "--offline"}
	m.Start(t, plan...).Expect(errkind.ExitRejected, refusal...)
	m.Edit(t, "irene.hcl", "3.7.0", "3.7.1")
	m.Start(t, plan...).Expect(0)
}

func TestASiteThatSaysTooLittleGetsAFixAndNoLine(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	image := m.WriteHorovodImage(t, abi.MPICH)
	complete := m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI)
	mode, root := complete[0], complete[1]

	for fix, lines := range map[string][]string{
		// Release 0.1.0 had no more settings for Wi4MPI than these.
		"add wi4mpi_root to the site":         {mode, `mpi = "openmpi==4.1.4"`, `wi4mpi = "3.7.1"`},
		"add mpi and mpi_library to the site": {mode, root, `mpi = "openmpi==4.1.4"`},
		"add mpi to the site":                 {mode, root, `mpi_library = "/absent/lib/libmpi.so.40"`},
	} {
		outcome := outcomeOn(t, m, image, lines)
		check.Equal(t, outcome.Verdict, abi.Warn)
		check.Equal(t, outcome.Launch, "")
		checkOn(t, m, image, lines, "--strict").Expect(errkind.ExitRejected, "there is no launch line", fix)
		check.Equal(t, checkOn(t, m, image, lines, "--sbatch").Expect(errkind.ExitUsage, fix).Stdout(), "")
	}

	// Wi4MPI's own settings can say where the MPI is.
	m.Append(t, "wi4mpi/etc/wi4mpi.cfg", "OPENMPI_DEFAULT_ROOT=\""+m.Path("mpi")+"\"\n")
	check.Equal(t, outcomeOn(t, m, image, []string{mode, root}), outcomeOn(t, m, image, complete))
}

func TestWrongPathsForWi4MPIAreRefused(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	image := m.WriteHorovodImage(t, abi.MPICH)
	complete := m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI)
	mode, root, library := complete[0], complete[1], complete[2]

	checkOn(t, m, image, []string{mode, library, `wi4mpi_root = "` + m.Path("wi4mpi/libexec") + `"`}).
		Expect(errkind.ExitRejected, "has no usable library at", "the directory that holds bin/wi4mpi")

	// Wi4MPI has a libmpi of its own, which is easily taken for the host's.
	own := m.Write(t, "wi4mpi/lib/libmpi.so", string(harness.MPILibrary(abi.MPICH, wi4mpi.InterfaceSymbol).Bytes()))
	checkOn(t, m, image, []string{mode, root, `mpi_library = "` + m.Path(own) + `"`}).
		Expect(errkind.ExitRejected, "is not an MPI library")
}

func TestAwayFromTheClusterTheLineComesWithAWarning(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	image := m.WriteHorovodImage(t, abi.MPICH)
	lines := []string{
		`mpi_mode = "wi4mpi"`, `wi4mpi = "3.7.1"`, `wi4mpi_root = "/absent/wi4mpi"`,
		`mpi = "openmpi==4.1.4"`, `mpi_library = "/absent/mpi/lib/libmpi.so.40"`,
	}
	checkOn(t, m, image, lines).Expect(0, "warning [site-wi4mpi]", "this machine has no /absent/"+toOpenMPI,
		"run `stackbuild check` on irene; if this is it, correct wi4mpi_root")
	check.Contains(t, strings.Join(outcomeOn(t, m, image, lines).Command, " "),
		" /absent/"+toOpenMPI+":/opt/env/lib/libmpi.so.12:ro ", " --bind /absent/mpi ",
		" LD_LIBRARY_PATH=/opt/host-mpi:/absent/mpi/lib ",
		" LD_PRELOAD=/opt/host-mpi/libwi4mpi_MPICH_OMPI.so:/opt/host-mpi/libmpi.so.40 ")
}

func TestWhatWi4MPICannotTranslateIsReported(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	lines := m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI)
	const fix = `set mpi_mode = "bind", and build the image from a stack with mpi = "openmpi==4.1"`

	checkOn(t, m, m.WriteHorovodImage(t, abi.MPICH, "MPI_Allreduce_c"), lines).
		Expect(errkind.ExitRejected, "such as MPI_Allreduce_c, so it would not load", fix)
	// The host's MPI has this one, so the image loads.
	checkOn(t, m, m.WriteHorovodImage(t, abi.MPICH, "MPI_Session_init"), lines).
		Expect(0, "warning [site-wi4mpi]", "would reach the host's MPI untranslated", fix)

	image := m.WriteHorovodImage(t, abi.MPICH)
	for imported, want := range map[string]string{
		"ompi_mpi_ub":                 "a Wi4MPI that supports this release of Open MPI",
		"mpi_fortran_bottom_":         "a Wi4MPI that supports this release of Open MPI",
		"dlopen@GLIBC_2.34@libc.so.6": "needs GLIBC_2.34, and the image has glibc 2.17",
	} {
		translator := elftest.Library{
			Needed: []string{"libc.so.6"}, Exports: harness.MPIFunctions, Imports: []string{imported},
		}
		m.Write(t, toOpenMPI, string(translator.Bytes()))
		checkOn(t, m, image, lines).Expect(errkind.ExitRejected, want)
	}
}

func TestWi4MPITranslatesWithinAFamilyToo(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	image := m.WriteHorovodImage(t, abi.MPICH, "MPI_Session_init")
	lines := m.WriteWi4MPI(t, "3.7.1", abi.MPICH)
	checkOn(t, m, image, lines).Expect(0, "would reach the host's MPI untranslated", `fix: set mpi_mode = "bind" see:`)

	lines[0] = `mpi_mode = "bind"`
	check.Equal(t, outcomeOn(t, m, image, lines).Verdict, abi.OK)

	// From Open MPI to Open MPI, the predefined handles are the host's.
	lines = m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI)
	check.Equal(t, outcomeOn(t, m, m.WriteHorovodImage(t, abi.OpenMPI), lines).Verdict, abi.OK)
}

func TestMPI4Py4NeedsAWi4MPIThatKnowsMPICount(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	lines := m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI)
	m.WriteHorovodImage(t, abi.MPICH)
	for _, release := range []string{"3.1.6", "4.1.1"} {
		metadata := harness.SitePackages + "mpi4py-" + release + ".dist-info/METADATA"
		top := harness.NewTree(0o644, map[string]string{metadata: "Name: mpi4py\nVersion: " + release + "\n"})
		m.SaveImage(t, m.ExtendImage(t, abi.MPICH, top), "images", release)
	}

	check.Equal(t, outcomeOn(t, m, "oci:images:3.1.6", lines).Verdict, abi.OK)
	checkOn(t, m, "oci:images:4.1.1", lines).
		Expect(0, "warning [site-wi4mpi] mpi4py 4.1.1 uses MPI_COUNT", "LD_PRELOAD=")

	count := []string{"ompi_mpi_count"}
	m.Write(t, "mpi/lib/libmpi.so.40", string(harness.MPILibrary(abi.OpenMPI, count...).Bytes()))
	m.Write(t, toOpenMPI, string(elftest.Library{Exports: harness.MPIFunctions, Imports: count}.Bytes()))
	check.Equal(t, outcomeOn(t, m, "oci:images:4.1.1", lines).Verdict, abi.OK)
}

func TestTheLineIsForTheMPIThatWasMeasured(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	lines := slices.DeleteFunc(m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI), func(line string) bool {
		return strings.HasPrefix(line, "mpi ")
	})
	outcome := outcomeOn(t, m, m.WriteHorovodImage(t, abi.MPICH), append(lines, `mpi = "mpich"`))
	check.Contains(t, outcome.Launch, "WI4MPI_TO=OMPI", "PMIX_MCA_gds=hash")
}

func TestInstallingRefusesWhatCheckRefuses(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	image := m.WriteHorovodImage(t, abi.MPICH)
	lines := append(m.WriteWi4MPI(t, "3.7.1", abi.OpenMPI), `wi4mpi = "3.7.1"`)
	m.Start(t, "pin", image, "--name", "tf", "--site", m.WriteSite(t, "irene", lines...)).Expect(0)

	m.WriteWi4MPI(t, "3.7.0", abi.OpenMPI)
	m.Start(t, "pin", "--install", "modules").Expect(errkind.ExitRejected, "has Wi4MPI 3.7.0")
}

func TestShifterCannotReplaceOpenMPI(t *testing.T) {
	t.Parallel()
	m := harness.NewMachine(t)
	site := m.WriteSite(t, "nersc", `runtime = "shifter"`, `mpi = "openmpi"`, `mpi_mode = "bind"`)
	m.Start(t, "check", m.WriteHorovodImage(t, abi.OpenMPI), "--site", site).
		Expect(errkind.ExitRejected, "has no hook for openmpi")
}
