package abi

// CrayMPICH is a site's name for HPE's MPI.
const CrayMPICH = "craympich"

// UsesPALS reports whether ranks are started by PALS, which is the mpiexec of a Cray system that runs PBS.
func (s Site) UsesPALS() bool { return s.MPI == CrayMPICH && s.UsesPBS() }

// NeverUsesSrun reports whether the site shows that an MPI's own launcher starts its ranks. PBS has no other.
func (s Site) NeverUsesSrun() bool { return s.UsesMPILauncher() || s.UsesPBS() }
