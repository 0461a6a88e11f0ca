package plan

import (
	"fmt"
	"slices"

	"stackbuild/internal/abi"
	"stackbuild/internal/rules"
	"stackbuild/internal/stack"
)

// checkCompression says that a cell gets gzip for the sake of a site, or refuses one that sets zstd for that site.
// It is not part of the solver, because no other choice depends on the compression.
func checkCompression(declared stack.Cell) []abi.Finding {
	index := slices.IndexFunc(declared.Sites, abi.Site.NeedsGzip)
	if index < 0 || declared.Compression == abi.Gzip {
		return nil
	}
	site := declared.Sites[index]
	cause := fmt.Sprintf("%s runs %s, which cannot unpack zstd", site.Name, site.Runtime)

	if declared.Compression == "" {
		return []abi.Finding{rules.SiteCompression.Finding(abi.Note, "the layers get gzip, because "+cause, "")}
	}
	refusal := rules.SiteCompression.Finding(abi.Error, cause, `set compression = "gzip", or remove that line`)
	refusal.Location = declared.Location("compression")
	return []abi.Finding{refusal}
}
