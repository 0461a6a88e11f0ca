package harness

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/abi/platform"
	"stackbuild/internal/image"
	"stackbuild/internal/image/flat"
	"stackbuild/internal/image/imagetest"
	"stackbuild/internal/image/layer"
	"stackbuild/internal/image/oci"
	"stackbuild/test/check"
)

// NewTree returns the files of a layer, given as a map from path to content.
func NewTree(mode os.FileMode, files map[string]string) *layer.Tree {
	tree := layer.NewTree("")
	for path, content := range files {
		tree.PutBytes(path, int64(mode), []byte(content))
	}
	return tree
}

// ShellTree returns the files of a layer that holds the host's /bin/sh and the libraries that it needs.
func ShellTree(t *testing.T) *layer.Tree {
	t.Helper()
	listing := Output(t, exec.Command("ldd", "/bin/sh"))
	libraries := regexp.MustCompile(`/\S+`).FindAllString(listing, -1)

	tree := layer.NewTree("")
	for _, path := range append(libraries, "/bin/sh") {
		tree.PutBytes(path, 0o755, []byte(ReadFile(path)))
	}
	return tree
}

// NewImage returns an image with one layer for each tree.
func NewImage(t *testing.T, config ocispec.ImageConfig, trees ...*layer.Tree) *oci.Image {
	t.Helper()
	return writeImage(t, oci.Blobs(t.TempDir()), config, nil, trees)
}

// writeImage stores an image whose lower layers are in the blob store already.
func writeImage(
	t *testing.T, blobs oci.Blobs, config ocispec.ImageConfig, lower []oci.Layer, trees []*layer.Tree,
) *oci.Image {
	t.Helper()
	layers := slices.Clone(lower)
	for _, tree := range trees {
		layers = append(layers, check.Must(blobs.WriteLayer(t.Context(), "files", tree)))
	}
	written := check.Must(blobs.WriteImage(platform.Default, layers, config, nil))
	return check.Must(blobs.Load(written))
}

// ExtendImage adds a layer to oci:images:PARENT, keeping its labels as a Dockerfile does.
// The result has no tag until it is published.
func (m Machine) ExtendImage(t *testing.T, parent string, top *layer.Tree) *oci.Image {
	t.Helper()
	base := m.OpenImage(t, "images", parent)
	return writeImage(t, oci.Blobs(m.Path("images")), base.Config.Config, base.Layers("base"), []*layer.Tree{top})
}

// Publish copies an image to a target, which is written as for --to.
func Publish(t *testing.T, built *oci.Image, target string) {
	t.Helper()
	check.NoError(t, imagetest.Publish(t.Context(), built, check.Must(image.ParseTarget(target))))
}

// SaveImage publishes an image as oci:DIR:TAG in the project directory.
func (m Machine) SaveImage(t *testing.T, built *oci.Image, dir, tag string) {
	t.Helper()
	check.NoError(t, imagetest.Publish(t.Context(), built, m.ociReference(dir, tag)))
}

// WriteSmallImage writes an image of one layer to a directory of the project, and returns its reference.
func (m Machine) WriteSmallImage(t *testing.T, dir string, labels, files map[string]string) string {
	t.Helper()
	built := NewImage(t, ocispec.ImageConfig{Labels: labels}, NewTree(0o644, files))
	m.SaveImage(t, built, dir, "latest")
	return "oci:" + dir
}

// WriteRawImage writes an image whose only layer is a tar archive as given, and returns its reference.
// It is for layers that stackbuild's own writer would not make.
func WriteRawImage(t *testing.T, archive []byte) string {
	t.Helper()
	built := check.Must(mutate.AppendLayers(empty.Image, static.NewLayer(archive, types.OCIUncompressedLayer)))
	dir := t.TempDir()
	written := check.Must(layout.Write(dir, empty.Index))
	check.NoError(t, written.AppendImage(built))
	return "oci:" + dir
}

// OpenImage opens oci:DIR:TAG in the project directory. The tag may be empty if there is only one image.
func (m Machine) OpenImage(t *testing.T, dir, tag string) *oci.Image {
	t.Helper()
	return open(t, m.ociReference(dir, tag))
}

// OpenReference opens any image until the test ends. A path in the reference should be absolute.
func OpenReference(t *testing.T, reference string) *oci.Image {
	t.Helper()
	return open(t, check.Must(image.ParseReference(reference)))
}

func open(t *testing.T, reference oci.Reference) *oci.Image {
	t.Helper()
	opened, err := image.Access{}.Open(t.Context(), reference, t.TempDir())
	check.NoError(t, err)
	t.Cleanup(func() { opened.Close() })
	return opened
}

func (m Machine) ociReference(dir, tag string) oci.Reference {
	return oci.Reference{Form: oci.Layout, Location: m.Path(dir), Tag: tag}
}

// Pack writes an image as a SIF or squashfs file in the project directory, as `build --to` does.
// It returns the file's digest.
func (m Machine) Pack(t *testing.T, source *oci.Image, form oci.Form, name string) digest.Digest {
	t.Helper()
	file, err := flat.Pack(t.Context(), source, oci.Reference{Form: form, Location: m.Path(name)})
	check.NoError(t, err)
	check.NoError(t, file.Commit())
	return digest.FromString(m.Read(name))
}

// A Registry is a container registry on loopback, in the test's own process. The heavy tier also uses a real one.
type Registry struct {
	*httptest.Server
	// ReadOnly makes the registry refuse every change.
	ReadOnly atomic.Bool
}

// StartRegistry starts an empty registry, which runs until the test ends.
func StartRegistry(t *testing.T) *Registry {
	r := &Registry{}
	backend := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		isRead := request.Method == http.MethodGet || request.Method == http.MethodHead
		if r.ReadOnly.Load() && !isRead {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		backend.ServeHTTP(w, request)
	}))
	t.Cleanup(r.Close)
	return r
}

// Host returns the registry's address and port.
func (r *Registry) Host() string {
	return r.Listener.Addr().String()
}
