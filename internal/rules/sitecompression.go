package rules

import "stackbuild/internal/abi"

// SiteCompression checks that a site's runtime can unpack an image.
var SiteCompression = &Rule{
	ID:    "site-compression",
	Title: "The site's runtime cannot unpack the layers",
	Explanation: "Sarus and Shifter pull an image from a registry and unpack it with umoci, which reads zstd only " +
		"from 0.5.0. Sarus 1.7 comes with umoci 0.4.7. A stack that lists such a site therefore gets gzip, and " +
		"it is an error if the stack sets zstd, or if an image has a zstd layer. SIF and squashfs files have no " +
		"layers.",
	Fix: "Build the image with gzip, or copy it with skopeo, which can compress it again. " +
		"Waive the rule if the site has a newer umoci.",
	Source:           "https://github.com/lxc/incus/issues/1838",
	Waivable:         true,
	topic:            OnWheel,
	appliesToForeign: true,
	check:            checkSiteCompression,
}

func checkSiteCompression(f *Facts, r *report) {
	if !f.HasZstdLayers {
		return
	}
	fix := "copy it with `skopeo copy --dest-compress-format gzip --dest-force-compress-format`, and use the copy"
	if !f.Foreign || f.Installer != nil && f.Installer.IsStack() {
		fix = `set compression = "gzip" in its stack and build it again, or ` + fix
	}
	for _, site := range f.Sites {
		if site.NeedsGzip() {
			r.add(abi.Error, fix, "%s runs %s, which cannot unpack the image's zstd layers", site.Name, site.Runtime)
		}
	}
}
