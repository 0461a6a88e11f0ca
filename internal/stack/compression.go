package stack

import (
	"slices"

	"stackbuild/internal/abi"
)

// RequiredCompression returns the compression that the stack sets, or else the one that its sites need.
// It returns "" if either will do.
func (s *Settings) RequiredCompression() abi.Compression {
	if s.Compression == "" && slices.ContainsFunc(s.Sites, abi.Site.NeedsGzip) {
		return abi.Gzip
	}
	return s.Compression
}

func parseCompression(text string) (abi.Compression, error) {
	name, err := oneOf(string(abi.Zstd), string(abi.Gzip))(text)
	return abi.Compression(name), err
}
