package image

import (
	"path"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// RuntimeFiles returns, by path, the content of the files that stackbuild adds when it writes an image in a flat form.
func RuntimeFiles(config ocispec.Image, form Form) (map[string]string, error) {
	root := newFolder(noLayer)
	if err := (&Image{Config: config}).furnish(root, form); err != nil {
		return nil, err
	}
	files := map[string]string{}
	var collect func(name string, n *node)
	collect = func(name string, n *node) {
		if len(n.added) > 0 {
			files[name] = string(n.added)
		}
		for base, child := range n.children {
			collect(path.Join(name, base), child)
		}
	}
	collect("/", root)
	return files, nil
}
