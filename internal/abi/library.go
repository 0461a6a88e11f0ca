package abi

// LibraryRecordsDir is the directory of an image that has a [LibraryRecord] for each library or MPI that was
// compiled from source.
const LibraryRecordsDir = "/opt/stack/share/stackbuild/libraries"

// LibraryRecordPath returns the path of a library's record in an image.
func LibraryRecordPath(name string) string {
	return LibraryRecordsDir + "/" + name + ".json"
}

// A LibraryRecord says what the compile of a library installed.
type LibraryRecord struct {
	Name string `json:"name"`
	// Version is "" if the stack gave none.
	Version string   `json:"version"`
	Files   []string `json:"files"`
	// SHA256 is a hash of the paths and contents of those files.
	SHA256 string `json:"sha256"`
}

// A CompiledLibrary is the manifest's description of what a library block installed.
type CompiledLibrary struct {
	Name    string   `json:"name"`
	Version string   `json:"version"`
	Sonames []string `json:"sonames"`
	SHA256  string   `json:"sha256"`
}

// IsCompiledLibrary reports whether an entry of an inventory stands for a [LibraryRecord].
func (p Package) IsCompiledLibrary() bool {
	return p.Path == LibraryRecordPath(p.Name)
}
