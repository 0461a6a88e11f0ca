package launch

import "stackbuild/internal/abi"

// translates reports whether the ranks call the host's MPI through Wi4MPI. The image's own launcher cannot start
// that MPI: each rank would be a world of its own.
func (j Job) translates() bool {
	return j.hasMPI() && j.Site.MPIMode == abi.Wi4MPI
}

// LeavesToHost reports whether a module must not offer one of the image's programs, as it would hide the host's.
func (j Job) LeavesToHost(program string) bool {
	return (program == abi.Mpirun || program == abi.Mpiexec) && (j.translates() || !j.usesSrun())
}

// ModuleCommand returns what a module's command runs in the container, for one of the image's programs.
func (j Job) ModuleCommand(program string) []string {
	if j.translates() && program == "horovodrun" {
		// It would otherwise run the image's mpirun.
		return []string{program, "--gloo"}
	}
	return []string{program}
}

// Wi4MPINote says how the commands of the named module differ because of Wi4MPI, or is "" if they do not.
func (j Job) Wi4MPINote(module string) string {
	if !j.translates() {
		return ""
	}
	note := "the image's launcher cannot start ranks through Wi4MPI, so the module " + module +
		" has no mpirun or mpiexec"
	if j.hasHorovod() {
		note += ", and its horovodrun uses Gloo and no MPI"
	}
	return note
}
