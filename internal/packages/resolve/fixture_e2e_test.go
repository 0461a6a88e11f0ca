//go:build e2e

package resolve

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"stackbuild/internal/abi/sdist"
	"stackbuild/internal/base/version"
	"stackbuild/internal/lock"
	"stackbuild/internal/packages/statedir"
	"stackbuild/internal/packages/store"
)

// These tests run the pinned uv against indexes on loopback. They share a state directory, so as to install it once.
var sharedHome statedir.Dir

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "resolve")
	if err == nil {
		err = installUV(dir)
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	os.RemoveAll(dir)
	os.Exit(status)
}

func installUV(dir string) error {
	if err := os.Setenv("STACKBUILD_HOME", dir); err != nil {
		return err
	}
	var err error
	sharedHome, err = statedir.Open()
	if err != nil {
		return err
	}
	ctx := context.Background()
	_, err = store.New(ctx, sharedHome, false, store.NoMeter{}).Tool(ctx, store.UV)
	return err
}

// A testIndex serves packages that a test makes up.
type testIndex struct {
	url string
	// undated makes it serve HTML, which has neither sizes nor upload times.
	undated bool
	// missing is its status for a package that it lacks.
	missing int

	mu    sync.Mutex
	files []*testFile
	// downloads names the files that stackbuild, and not uv, has downloaded.
	downloads []string
	// pages counts how often uv has asked about each package.
	pages map[string]int
}

type testFile struct {
	pkg, name string
	content   []byte
	uploaded  string
}

func (f *testFile) sha256() string {
	return fmt.Sprintf("%x", sha256.Sum256(f.content))
}

func newTestIndex(t *testing.T) *testIndex {
	index := &testIndex{missing: http.StatusNotFound, pages: map[string]int{}}
	server := httptest.NewServer(index)
	t.Cleanup(server.Close)
	// uv caches by URL, and a later test may get the same port.
	index.url = server.URL + "/" + rand.Text()
	return index
}

func (i *testIndex) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	name := path.Base(r.URL.Path)
	if strings.HasPrefix(r.UserAgent(), "uv") {
		i.pages[name]++
	}
	var listed []*testFile
	for _, file := range i.files {
		if file.name == name {
			if r.Method == http.MethodGet && strings.HasPrefix(r.UserAgent(), "stackbuild") {
				i.downloads = append(i.downloads, name)
			}
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(file.content))
			return
		}
		if file.pkg == name || name == "links.html" {
			listed = append(listed, file)
		}
	}

	switch {
	case len(listed) == 0:
		w.WriteHeader(i.missing)
	case i.undated || name == "links.html":
		w.Header().Set("Content-Type", "text/html")
		for _, file := range listed {
			fmt.Fprintf(w, `<a href="/files/%s#sha256=%s">%s</a>`, url.QueryEscape(file.name), file.sha256(), file.name)
		}
	default:
		var files []table
		for _, file := range listed {
			files = append(files, table{
				"filename": file.name, "url": "/files/" + file.name, "size": len(file.content),
				"hashes": table{"sha256": file.sha256()}, "upload-time": file.uploaded + "T00:00:00Z",
			})
		}
		w.Header().Set("Content-Type", "application/vnd.pypi.simple.v1+json")
		_ = json.NewEncoder(w).Encode(table{"name": name, "files": files})
	}
}

func (i *testIndex) add(pkg, name string, content []byte) *testFile {
	i.mu.Lock()
	defer i.mu.Unlock()
	file := &testFile{pkg: pkg, name: name, content: content, uploaded: "2020-01-01"}
	i.files = append(i.files, file)
	return file
}

// The tags of a wheel that fits the tests' Python, and of one that does not.
const (
	fitting = "-cp310-cp310-manylinux_2_17_x86_64"
	unfit   = "-cp39-cp39-manylinux_2_17_x86_64"
)

// wheel adds NAME-VERSION, which is pure unless tags follow.
func (i *testIndex) wheel(stem string, requires ...string) *testFile {
	parts := strings.Split(stem, "-")
	if len(parts) == 2 {
		stem += "-py3-none-any"
	}
	metadata := installedMetadata(parts[0], parts[1], requires)
	return i.add(parts[0], stem+".whl", placeholderWheel(parts[0]+"-"+parts[1], metadata))
}

// A world is a machine whose pip uses one test index, and a substitute for the step that reads sources.
type world struct {
	*testIndex
	t       *testing.T
	options Options
	store   *store.Store
	// runs counts those of uv.
	runs int

	// sources holds the metadata of each source, by its file name or its URL without a commit.
	sources map[string]sdist.Metadata
	read    []string
}

func newWorld(t *testing.T) *world {
	w := &world{testIndex: newTestIndex(t), t: t, sources: map[string]sdist.Metadata{}}
	t.Setenv("PIP_CONFIG_FILE", os.DevNull)
	t.Setenv("PIP_INDEX_URL", w.url)
	t.Setenv("PIP_EXTRA_INDEX_URL", "")
	t.Setenv("PIP_FIND_LINKS", "")
	w.store = store.New(t.Context(), sharedHome, false, store.NoMeter{})
	w.options = Options{ReadSource: w.readSource, IndexURLs: map[string]string{}}
	return w
}

func (w *world) readSource(_ context.Context, file lock.File, _ string) (sdist.Metadata, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.read = append(w.read, file.FileName)
	for _, key := range []string{file.FileName, parseOrigin(file.URL).place} {
		if metadata, found := w.sources[key]; found {
			return metadata, nil
		}
	}
	return sdist.Metadata{}, os.ErrNotExist
}

// source adds NAME-VERSION.tar.gz, whose requirements only a build would tell.
func (w *world) source(stem string, requires ...string) *testFile {
	return w.sourceWith(stem+".tar.gz", map[string]string{"setup.py": "# " + w.url}, requires...)
}

func (w *world) sourceWith(fileName string, files map[string]string, requires ...string) *testFile {
	stem := strings.TrimSuffix(strings.TrimSuffix(fileName, ".tar.gz"), ".zip")
	name, release, _ := strings.Cut(stem, "-")
	w.sources[fileName] = installedMetadata(version.PackageName(name), release, requires)

	// The errors are ignored because writing to memory cannot fail.
	var content bytes.Buffer
	if strings.HasSuffix(fileName, ".zip") {
		archive := zip.NewWriter(&content)
		for path, text := range files {
			member, _ := archive.Create(stem + "/" + path)
			fmt.Fprint(member, text)
		}
		_ = archive.Close()
		return w.add(name, fileName, content.Bytes())
	}
	compressed := gzip.NewWriter(&content)
	archive := tar.NewWriter(compressed)
	for path, text := range files {
		_ = archive.WriteHeader(&tar.Header{Name: stem + "/" + path, Mode: 0o644, Size: int64(len(text))})
		fmt.Fprint(archive, text)
	}
	_ = archive.Close()
	_ = compressed.Close()
	return w.add(name, fileName, content.Bytes())
}

// countingBackend counts the runs of uv that may use the network.
type countingBackend struct {
	hostBackend
	runs *int
}

func (c countingBackend) runUV(ctx context.Context, args []string) ([]byte, error) {
	if !slices.Contains(args, "--offline") {
		*c.runs++
	}
	return c.hostBackend.runUV(ctx, args)
}

func (w *world) resolver() *Resolver {
	w.runs = 0
	w.read = nil
	return &Resolver{backend: countingBackend{hostBackend: newHostBackend(w.store), runs: &w.runs}, options: w.options}
}

func (w *world) resolve(request lock.Request, previous ...lock.File) (lock.Input, error) {
	return w.resolver().Resolve(w.t.Context(), request, previous, func(lock.File) bool { return false })
}

// expect resolves a request, and checks the files of its last group.
func (w *world) expect(request lock.Request, want string, previous ...lock.File) lock.Input {
	w.t.Helper()
	input, err := w.resolve(request, previous...)
	if err != nil {
		w.t.Fatal(err)
	}
	var got []string
	for _, file := range input.Files[request.Groups[len(request.Groups)-1].Name] {
		text := file.Name + "==" + file.Version
		if file.Kind == lock.Sdist && file.Metadata != nil {
			text += "(source)"
		}
		got = append(got, text)
	}
	slices.Sort(got)
	if strings.Join(got, " ") != want {
		w.t.Errorf("%v gives %v, want %s", request.Specs(), got, want)
	}
	return input
}

// expectRefusal checks that a request is unavailable, for a reason that has each of some texts.
func (w *world) expectRefusal(request lock.Request, texts ...string) UnavailableError {
	w.t.Helper()
	_, err := w.resolve(request)
	failure, ok := errors.AsType[*UnavailableError](err)
	if !ok {
		w.t.Fatalf("%v gives %v, want a refusal", request.Specs(), err)
	}
	for _, text := range texts {
		if !strings.Contains(failure.Reason, text) {
			w.t.Errorf("the reason lacks %q: %s", text, failure.Reason)
		}
	}
	for _, text := range []string{"stackbuild-", sharedHome.Scratch(), "127.0.0.1"} {
		if strings.Contains(failure.Reason, text) {
			w.t.Errorf("the reason has %q: %s", text, failure.Reason)
		}
	}
	return *failure
}

// packages returns a request that has only the user's group.
func packages(specs ...string) lock.Request {
	return lock.Request{Kind: lock.Wheel, Python: "3.10", Groups: []lock.Group{{Name: packagesGroup, Specs: specs}}}
}

// after returns a request with the framework's group before its own.
func after(request lock.Request, specs ...string) lock.Request {
	request.Groups = append([]lock.Group{{Name: frameworkGroup, Specs: specs}}, request.Groups...)
	return request
}
