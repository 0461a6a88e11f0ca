package stack

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"stackbuild/internal/base/set"
)

// A Toolkit is a CUDA toolkit that the user supplies, as an image or a directory.
type Toolkit struct {
	// Name is as the user wrote it, or "" if there is no toolkit.
	Name string
	// Dir is the directory to open, or "" for an image.
	Dir string
}

// decodeCUDA decodes a stack's cuda block into its settings. A second block is an error, and is still validated.
func (d *decoder) decodeCUDA(blocks hcl.Blocks, settings *Settings) {
	for i, block := range blocks {
		if i > 0 {
			d.errorf(block.DefRange, "Duplicate cuda block",
				"A stack has one cuda block. Move these settings into the first.")
		}
		attributes := d.attributes(block, nil, "nvcc", "toolkit", "architectures")
		settings.recordRanges(attributes)
		settings.NVCC = decodeOne(d, attributes["nvcc"], parseNVCC)
		settings.Toolkit = decodeOne(d, attributes["toolkit"], d.parseToolkit)
		settings.Architectures = set.Sorted(decodeList(d, attributes["architectures"], parseArchitecture))
	}
}

func (d *decoder) parseToolkit(text string) (Toolkit, error) {
	if startsLikePath(text) || d.isDirectory(text) {
		return Toolkit{Name: text, Dir: d.resolvePath(text)}, nil
	}
	image, err := parseImage(text)
	return Toolkit{Name: image}, err
}

// writeCUDA writes the cuda block, if the stack sets anything in it.
func (c Cell) writeCUDA(body *hclwrite.Body) {
	if c.NVCC != "" || c.Toolkit.Name != "" || len(c.Architectures) > 0 {
		cuda := appendBlock(body, "cuda")
		setText(cuda, "nvcc", c.NVCC)
		setText(cuda, "toolkit", c.Toolkit.Name)
		setList(cuda, "architectures", c.Architectures, number)
	}
}
