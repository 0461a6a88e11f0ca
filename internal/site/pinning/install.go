package pinning

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"stackbuild/internal/abi"
	"stackbuild/internal/base/errkind"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/site/launch"
	"stackbuild/internal/site/modulefiles"
	"stackbuild/internal/site/pins"
	"stackbuild/internal/site/runtimes"
)

// An installer brings a directory of image files and modules in line with a pins file.
// The caller must hold the directory's lock.
type installer struct {
	request Request
	sites   siteSource
	dir     modulefiles.Dir
}

// installDirs returns the directories that a pins file has been installed in.
func installDirs(file *pins.File) []modulefiles.Dir {
	var dirs []modulefiles.Dir
	for _, stored := range file.Installs {
		dirs = append(dirs, modulefiles.Dir(file.ResolvePath(stored)))
	}
	return dirs
}

// addImagesOfMovedPins writes the image files of the pins that the lines show to have moved, and no module yet.
func (in *installer) addImagesOfMovedPins(ctx context.Context, file *pins.File, lines []Line) error {
	for _, line := range lines {
		if line.Status != Pinned && line.Status != RolledBack {
			continue
		}
		if err := in.addImagesOfPin(ctx, file, line.Name); err != nil {
			return fmt.Errorf("install %s: %w; %s is as it was", line.Name, err, file.Path)
		}
	}
	return nil
}

func (in *installer) addImagesOfPin(ctx context.Context, file *pins.File, name string) error {
	sites, err := in.sitesOf(file, name)
	if err != nil {
		return err
	}
	return in.addImages(ctx, file, file.Pins[name].Current, sites)
}

// sync installs every pin of the file, and returns the given outcome with its own part added.
// It carries on after a pin that cannot be installed.
func (in *installer) sync(ctx context.Context, file *pins.File, outcome Outcome) (Outcome, error) {
	// The warnings come first. They also reach the modules of pins that have expired or no longer fit.
	errs := []error{in.dir.PostRevocations(file)}

	var pinned []digest.Digest
	for _, name := range file.Names() {
		line, notes, err := in.installPin(ctx, file, name)
		if err != nil {
			errs = append(errs, fmt.Errorf("install %s: %w", name, err))
		}
		if line != nil {
			outcome.addInstalledLine(*line)
		}
		outcome.Notes = append(outcome.Notes, notes...)

		for _, entry := range file.Pins[name].Entries() {
			pinned = append(pinned, entry.Digest)
			errs = append(errs, in.dir.LiftRevocation(file, entry))
		}
	}

	outcome.Notes = append(outcome.Notes, notesOnPrivatePaths(file.Path, string(in.dir))...)
	outcome.ModulePaths = map[string]string{"lmod": in.dir.LmodPath(), "tcl": in.dir.TclPath()}
	outcome.Unused = in.dir.UnusedImages(pinned)
	return outcome, errors.Join(errs...)
}

// addInstalledLine adds the installer's line for a pin. If the image was installed and already has a line,
// such as the one that pinned it, that line only gains the details of the installation.
func (o *Outcome) addInstalledLine(installed Line) {
	index := slices.IndexFunc(o.Pins, func(line Line) bool {
		return line.Name == installed.Name && line.Digest == installed.Digest
	})
	if index < 0 || installed.Status == Refused {
		o.addLine(installed)
		return
	}
	o.Pins[index].File = installed.File
	o.Pins[index].Launch = installed.Launch
}

// installPin installs a pin's current image and updates its modules, unless the image no longer fits its sites.
// The line is nil if an error occurred before the current image became the default.
func (in *installer) installPin(ctx context.Context, file *pins.File, name string) (*Line, []string, error) {
	pin := file.Pins[name]
	sites, err := in.sitesOf(file, name)
	if err != nil {
		return nil, nil, err
	}

	keptModules := []string{"the modules of " + name + " are as they were; all else was done"}
	line := newLine(file, name, pin.Current, Installed)
	line.applyFindings(in.request.checkRecordedManifest(pin.Current, sites), in.request.Strict)
	if line.Status == Refused {
		return &line, keptModules, nil
	}

	if err := in.addImages(ctx, file, pin.Current, sites); err != nil {
		return nil, nil, err
	}
	jobs, hostFindings, err := in.jobsFor(ctx, pin.Current, sites)
	if err != nil {
		return nil, nil, err
	}
	line.applyFindings(withoutRepeats(line.Findings, hostFindings), in.request.Strict)
	if line.Status == Refused {
		return &line, keptModules, nil
	}

	definitions, err := in.addModule(ctx, name, pin.Current, jobs)
	if err != nil {
		return nil, nil, err
	}
	if err := in.dir.SetDefault(name, pin.Current); err != nil {
		return nil, nil, err
	}
	line.File = jobs[0].Image
	line.Launch = jobs[0].ModuleLine()

	notes := moduleNotes(name, jobs, definitions)
	if modulefiles.IsLmodOnly(name) {
		notes = append(notes, "only Lmod can load "+name+", as Environment Modules takes no name with one of [ { + = ~")
	}
	if !slices.Contains(pin.Current.Sites, sites[0].Name) {
		notes = append(notes, fmt.Sprintf("%s was not pinned for %s, "+
			"so give this --site whenever you install in this directory", name, sites[0].Name))
	}
	return &line, notes, in.syncEarlierModules(ctx, name, pin, sites)
}

// syncEarlierModules writes the modules of a pin's earlier images, and removes those that have expired.
// It skips an image whose file is not installed, since nobody can be using that one.
func (in *installer) syncEarlierModules(ctx context.Context, name string, pin *pins.Pin, sites []abi.Site) error {
	for _, entry := range pin.Earlier {
		if !in.hasImages(entry, sites) {
			continue
		}
		jobs, _, err := in.jobsFor(ctx, entry, sites)
		if err != nil {
			return err
		}
		if _, err := in.addModule(ctx, name, entry, jobs); err != nil {
			return err
		}
	}
	return in.dir.RemoveExpiredModules(name, pin)
}

// sitesOf returns the sites of a pin. They must belong to one cluster,
// because a module's commands can tell which partition they run in, but not which cluster.
func (in *installer) sitesOf(file *pins.File, name string) ([]abi.Site, error) {
	sites, err := in.sites.ofPin(file, name)
	if err != nil {
		return nil, err
	}
	for _, site := range sites {
		if clusterOf(site) != clusterOf(sites[0]) {
			return nil, errkind.Usage("%s is for both %s and %s, and a directory of modules serves one cluster; "+
				"install it for each with `stackbuild pin --install DIR --site FILE#NAME`",
				name, clusterOf(sites[0]), clusterOf(site))
		}
	}
	return sites, nil
}

// installForm returns the kind of image file that a site's runtime starts.
func installForm(site abi.Site) (oci.Form, error) {
	runtime := runtimes.Of(site)
	if runtime.KeepsOwnImages {
		return "", errkind.Usage("%s runs %s, which keeps its own images; "+
			"leave out --install, and pull the pinned digest with it", site.Name, runtime.Name)
	}
	return runtime.InstallForm, nil
}

// hasImages reports whether an entry's image is installed in the form that each site needs.
func (in *installer) hasImages(entry pins.Entry, sites []abi.Site) bool {
	for _, site := range sites {
		form, err := installForm(site)
		if err != nil || !in.dir.HasImage(entry.Digest, form) {
			return false
		}
	}
	return true
}

// addImages writes an entry's image in the form that each site needs, unless an intact file is there already.
func (in *installer) addImages(ctx context.Context, file *pins.File, entry pins.Entry, sites []abi.Site) error {
	for _, site := range sites {
		form, err := installForm(site)
		if err != nil {
			return err
		}
		if in.dir.HasImage(entry.Digest, form) && !in.dir.IsCorrupt(ctx, entry.Digest, form) {
			continue
		}
		if err := in.addImage(ctx, file, entry, form); err != nil {
			return err
		}
	}
	return nil
}

func (in *installer) addImage(ctx context.Context, file *pins.File, entry pins.Entry, form oci.Form) error {
	opened, err := file.Open(ctx, in.request.Access, entry, in.request.Scratch)
	if err != nil {
		return err
	}
	defer opened.Close()
	return in.dir.AddImage(ctx, opened, form)
}

// addModule writes the module of an entry whose image is installed, with commands that run the jobs.
// It returns the paths of the definition files that it wrote for the runtime.
func (in *installer) addModule(
	ctx context.Context, name string, entry pins.Entry, jobs []launch.Job,
) ([]string, error) {
	variables, err := in.imageVariables(ctx, entry, jobs)
	if err != nil {
		return nil, err
	}
	return in.dir.AddModule(name, modulefiles.Version{Entry: entry, Jobs: jobs, ImageVariables: variables})
}

// imageVariables reads the variables of an installed image, if the definition file of a job's runtime needs them.
func (in *installer) imageVariables(ctx context.Context, entry pins.Entry, jobs []launch.Job) ([]string, error) {
	index := slices.IndexFunc(jobs, func(job launch.Job) bool { return runtimes.Of(job.Site).ModuleDefinition != nil })
	if index < 0 {
		return nil, nil
	}
	installed := in.dir.Image(entry.Digest, runtimes.Of(jobs[index].Site).InstallForm)
	opened, err := in.request.Access.Open(ctx, installed, in.request.Scratch)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return opened.Config.Config.Env, nil
}

// moduleNotes says how a module's commands differ from the usual ones, and which definition files it has.
func moduleNotes(name string, jobs []launch.Job, definitions []string) []string {
	var notes []string
	for _, job := range jobs {
		if note := job.Wi4MPINote(name); note != "" && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	if len(definitions) > 1 {
		notes = append(notes, fmt.Sprintf("%s sets %s to %s; in a partition, give srun that partition's file: %s",
			name, runtimes.DefinitionVariable, definitions[0], strings.Join(definitions[1:], ", ")))
	}
	return notes
}

// notesOnPrivatePaths points out the paths that are closed to other users, which may be an accident of the umask.
func notesOnPrivatePaths(paths ...string) []string {
	const othersReadOrEnter = 0o005

	var notes []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || info.Mode()&othersReadOrEnter != 0 {
			continue
		}
		command := launch.Line([]string{"chmod", "-R", "a+rX", path})
		notes = append(notes, "not everyone can read "+path+"; if they should, run "+command)
	}
	return notes
}
