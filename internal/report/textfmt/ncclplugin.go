package textfmt

import (
	"fmt"
	"strings"

	"stackbuild/internal/abi"
	"stackbuild/internal/rules"
)

// describeNCCLPlugin words an image's network plugin, and what each copy of NCCL accepts.
func describeNCCLPlugin(network *abi.NCCLNetwork) string {
	parts := []string{"none"}
	if plugin := network.Plugin; plugin != nil {
		parts = []string{
			fmt.Sprintf("%s with interface %s", plugin.Path, rules.DescribeInterfaces(plugin.Interfaces)),
			"fabrics: " + List(plugin.Fabrics),
		}
		for _, lack := range plugin.Lacks {
			parts = append(parts, "lacks "+lack.String())
		}
	}
	for _, library := range network.Libraries {
		if len(library.Interfaces) > 0 {
			parts = append(parts, rules.DescribeNCCL(library)+" accepts "+rules.DescribeInterfaces(library.Interfaces))
		}
	}
	return strings.Join(parts, "; ")
}
