package launch

import "stackbuild/internal/site/runtimes"

// An NCCLPlugin says how a job's NCCL gets its network plugin.
type NCCLPlugin struct {
	// UsesHook is set if the runtime brings the plugin in.
	UsesHook bool
	// Binds bring in the host's files, and LibraryDirs are where the job finds them.
	Binds       []runtimes.Bind
	LibraryDirs []string
	// Selector is the value of NCCL_NET_PLUGIN that makes NCCL open the plugin, or "" if it needs none.
	Selector string
	// Network is the value of NCCL_NET that makes NCCL fail unless it uses the plugin, or "" if that is not wanted.
	Network string
}
