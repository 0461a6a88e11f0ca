package stack

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"stackbuild/internal/base/set"
)

// decodeCUDA decodes a stack's cuda block into its settings. A second block is an error, and is still validated.
func (d *decoder) decodeCUDA(blocks hcl.Blocks, settings *Settings) {
	for i, block := range blocks {
		if i > 0 {
			d.errorf(block.DefRange, "Duplicate cuda block",
				"A stack has one cuda block. Move these settings into the first.")
		}
		attributes := d.attributes(block, nil, "nvcc", "toolkit", "sha256", "architectures", "compat")
		settings.recordRanges(attributes)
		settings.NVCC = decodeOne(d, attributes["nvcc"], parseNVCC)
		settings.Toolkit = d.decodeToolkit(block, attributes)
		settings.Compat = d.decodeFlag(attributes["compat"])
		settings.Architectures = set.Sorted(decodeList(d, attributes["architectures"], parseArchitecture))
	}
}

// writeCUDA writes the cuda block, if the stack sets anything in it.
func (c Cell) writeCUDA(body *hclwrite.Body) {
	if c.NVCC != "" || c.Toolkit.Name != "" || len(c.Architectures) > 0 || c.Compat {
		cuda := appendBlock(body, "cuda")
		setText(cuda, "nvcc", c.NVCC)
		c.Toolkit.write(cuda)
		setList(cuda, "architectures", c.Architectures, number)
		if c.Compat {
			cuda.SetAttributeValue("compat", cty.True)
		}
	}
}
