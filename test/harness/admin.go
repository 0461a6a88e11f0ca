package harness

import (
	"fmt"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"stackbuild/internal/audit/elffile/elftest"
	"stackbuild/internal/image/oci"
	"stackbuild/internal/site/pins"
	"stackbuild/test/check"
)

// SitePackages is where the images that Release makes keep their Python packages.
const SitePackages = "/opt/env/lib/python3.11/site-packages/"

// An Admin is the machine of someone who pins images for a cluster. Its site file is topaz.hcl.
// The images are small and synthetic, so that nothing has to be built.
type Admin struct{ Machine }

// NewAdmin returns an admin with no images and no pins.
func NewAdmin(t *testing.T) Admin {
	t.Helper()
	m := NewMachine(t)
	m.WriteSite(t, "topaz", `runtime = "apptainer"`, `cpu = ["avx2"]`)
	return Admin{Machine: m}
}

// WithPrivateUmask is like [Machine.WithPrivateUmask].
func (a Admin) WithPrivateUmask() Admin {
	return Admin{Machine: a.Machine.WithPrivateUmask()}
}

// Release moves oci:images:TAG to a new image of the cell TAG, which has TensorFlow and the given version of numpy.
// The image's python3 prints "<numpy VERSION>", and then each of its arguments in angle brackets.
func (a Admin) Release(t *testing.T, tag, numpy string) digest.Digest {
	t.Helper()
	tree := ShellTree(t)
	// A module's commands set their variables with env.
	tree.PutBytes("/bin/env", 0o755, []byte(ReadFile("/usr/bin/env")))
	tree.PutBytes("/bin/python3", 0o755, fmt.Appendf(nil, "#!/bin/sh\nprintf '<%%s>' 'numpy %s' \"$@\"\n", numpy))
	interpreter := elftest.Library{Interpreter: "/lib64/ld-linux-x86-64.so.2"}
	tree.PutBytes("/opt/env/bin/python3.11", 0o755, interpreter.Bytes())
	for name, version := range map[string]string{"numpy": numpy, "tensorflow": "2.14.0"} {
		distInfo := SitePackages + name + "-" + version + ".dist-info/"
		tree.PutBytes(distInfo+"METADATA", 0o644, fmt.Appendf(nil, "Name: %s\nVersion: %s\n", name, version))
		tree.PutBytes(distInfo+"RECORD", 0o644, []byte(name+"/core.so,,100\n"))
		tree.PutBytes(SitePackages+name+"/core.so", 0o755, []byte(ExtensionModule()))
	}

	config := ocispec.ImageConfig{
		Env: []string{"PATH=/bin:/opt/env/bin"},
		Labels: map[string]string{
			ocispec.AnnotationTitle: tag,
			oci.InputHashLabel:      ReleaseInputHash(tag, numpy),
		},
	}
	built := NewImage(t, config, tree)
	a.SaveImage(t, built, "images", tag)
	return built.Descriptor.Digest
}

// ReleaseInputHash returns the input hash that Release gives an image.
func ReleaseInputHash(tag, numpy string) string {
	return digest.FromString(tag + numpy).String()
}

// ReleaseTo makes a release of the cell "base", and also publishes it to a target.
func (a Admin) ReleaseTo(t *testing.T, target, numpy string) digest.Digest {
	t.Helper()
	released := a.Release(t, "base", numpy)
	Publish(t, a.OpenImage(t, "images", "base"), target)
	return released
}

// Extend builds oci:images:TAG on oci:images:PARENT, with a layer of files that no other tag has.
func (a Admin) Extend(t *testing.T, parent, tag string, files map[string]string) digest.Digest {
	t.Helper()
	top := NewTree(0o755, files)
	top.PutBytes("/opt/"+tag, 0o644, nil)
	built := a.ExtendImage(t, parent, top)
	a.SaveImage(t, built, "images", tag)
	return built.Descriptor.Digest
}

// Pin starts the pin command.
func (a Admin) Pin(t *testing.T, args ...string) *Process {
	t.Helper()
	return a.Start(t, append([]string{"pin"}, args...)...)
}

// PinImage starts to pin an image for the site topaz.
func (a Admin) PinImage(t *testing.T, reference string, args ...string) *Process {
	t.Helper()
	return a.Pin(t, append([]string{reference, "--site", "topaz.hcl"}, args...)...)
}

// PinAs is like PinImage, but gives the pin a name.
func (a Admin) PinAs(t *testing.T, reference, name string, args ...string) *Process {
	t.Helper()
	return a.PinImage(t, reference, append([]string{"--name", name}, args...)...)
}

// PinRelease makes a release of the cell "base" and pins it, which must succeed.
func (a Admin) PinRelease(t *testing.T, numpy string, args ...string) digest.Digest {
	t.Helper()
	released := a.Release(t, "base", numpy)
	a.PinImage(t, "oci:images:base", args...).Expect(0, ": pinned")
	return released
}

// Revoke starts to revoke a pin, with the reason "a flaw".
func (a Admin) Revoke(t *testing.T, name string, args ...string) *Process {
	t.Helper()
	return a.Pin(t, append([]string{"--revoke", name, "--reason", "a flaw"}, args...)...)
}

// ReadPins reads the pins file.
func (a Admin) ReadPins() *pins.File {
	return check.Must(pins.Read(a.Path(pins.DefaultPath)))
}

// History returns the digests of a pin, the current one first.
func (a Admin) History(name string) []digest.Digest {
	var digests []digest.Digest
	for _, entry := range a.ReadPins().Pins[name].Entries() {
		digests = append(digests, entry.Digest)
	}
	return digests
}

// Short abbreviates a digest as the pin command does.
func Short(pinned digest.Digest) string {
	return pinned.Encoded()[:12]
}
