package index

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"golang.org/x/net/html"

	"stackbuild/internal/base/version"
)

const maxPageSize = 256 << 20

var sourceSuffix = regexp.MustCompile(`\.(zip|tgz|tbz|txz|tar(\.(gz|bz2|xz|zst))?)$`)

// A Link is a file that a Python index offers.
type Link struct {
	FileName string
	// SHA256 is "" if the index does not give it.
	SHA256 string
	// Yanked files are installed only when asked for by their exact version.
	Yanked bool
	// YankReason is the publisher's reason for yanking the file, if one was given.
	YankReason string
	// Size and Uploaded are zero if the index does not give them.
	Size     int64
	Uploaded time.Time
	Location Location

	url *url.URL
}

// IsAt reports whether the link leads to an address, whatever credentials either has.
func (l Link) IsAt(address string) bool {
	other, err := url.Parse(address)
	return err == nil && l.url != nil && l.url.Host == other.Host && l.url.Path == other.Path
}

// IsSource reports whether the file is a source archive.
func (l Link) IsSource() bool {
	return sourceSuffix.MatchString(l.FileName)
}

// Version returns the version in the file's name, or "" if it is not a wheel or source archive of the given package.
func (l Link) Version(pkg string) string {
	name, release := splitFileName(l.FileName)
	if version.PackageName(name) != pkg {
		return ""
	}
	return release
}

// splitFileName returns the package and the version in the name of a wheel or a source archive.
// For any other file both are empty.
func splitFileName(fileName string) (name, release string) {
	stem := sourceSuffix.ReplaceAllString(fileName, "")
	isSdist := stem != fileName
	parts := strings.Split(stem, "-")
	switch {
	case isSdist && len(parts) >= 2:
		// Unlike a wheel's, a source archive's package name may contain hyphens.
		last := len(parts) - 1
		return strings.Join(parts[:last], "-"), parts[last]
	case strings.HasSuffix(stem, ".whl") && len(parts) >= 5:
		return parts[0], parts[1]
	}
	return "", ""
}

// fetchPage returns the links on a page of HTML or JSON, or the files in a local directory.
func (p *Pip) fetchPage(ctx context.Context, page *url.URL) ([]Link, error) {
	if page.Scheme == "file" && !strings.HasSuffix(page.Path, ".html") {
		page = page.JoinPath("/")
	}

	pageClient := *p.client
	pageClient.accept = jsonPageType + ", text/html;q=0.1, */*;q=0.01"

	var links []Link
	err := pageClient.do(ctx, http.MethodGet, page, func(response *http.Response) error {
		var err error
		links, err = readPage(response, page)
		return err
	})
	return links, err
}

func readPage(response *http.Response, page *url.URL) ([]Link, error) {
	// Relative links start from where any redirects led.
	base := page
	if response.Request != nil {
		base = response.Request.URL
	}

	body := io.LimitReader(response.Body, maxPageSize)
	if strings.HasPrefix(response.Header.Get("Content-Type"), jsonPageType) {
		return linksInJSON(body, page, base)
	}
	document, err := html.Parse(body)
	if err != nil {
		return nil, err
	}
	return linksIn(document, page, base), nil
}

// resolveLink returns the address of a link on a page. It refuses one by which a remote page would make stackbuild
// read a local file.
func resolveLink(href string, page, base *url.URL) (*url.URL, bool) {
	address, err := base.Parse(href)
	return address, err == nil && (address.Scheme != "file" || page.Scheme == "file")
}

// linksIn returns the links of a page. It resolves them against base, until a <base> element gives another URL.
func linksIn(document *html.Node, page, base *url.URL) []Link {
	var links []Link
	for node := range document.Descendants() {
		href, found := attribute(node, "href")
		if !found {
			continue
		}
		address, ok := resolveLink(href, page, base)
		if !ok {
			continue
		}

		switch node.Data {
		case "base":
			base = address
		case "a":
			link := newLink(address, page)
			link.YankReason, link.Yanked = attribute(node, "data-yanked")
			uploaded, _ := attribute(node, "data-upload-time")
			link.Uploaded = parseUploadTime(uploaded)
			links = append(links, link)
		}
	}
	return links
}

// attribute returns the value of an element's attribute, and whether it has one of that name.
func attribute(node *html.Node, name string) (string, bool) {
	for _, attr := range node.Attr {
		if attr.Key == name {
			return attr.Val, true
		}
	}
	return "", false
}

// newLink describes the file at an address. A file on the same host as its page is fetched with the page's credentials.
func newLink(address, page *url.URL) Link {
	if address.User == nil && address.Host == page.Host && address.Scheme == page.Scheme {
		address.User = page.User
	}
	link := Link{FileName: path.Base(address.Path), url: address}
	if hash, found := strings.CutPrefix(address.Fragment, "sha256="); found {
		link.SHA256 = strings.ToLower(hash)
	}
	address.Fragment = ""
	return link
}
