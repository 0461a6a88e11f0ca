package index

import (
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"
)

// jsonPageType is the media type of a PEP 691 page. Unlike HTML, it gives the size and the upload time of each file.
const jsonPageType = "application/vnd.pypi.simple.v1+json"

type jsonPage struct {
	Files []struct {
		URL    string `json:"url"`
		Hashes struct {
			SHA256 string `json:"sha256"`
		} `json:"hashes"`
		Size     int64  `json:"size"`
		Uploaded string `json:"upload-time"`
		// Yanked is a boolean, or else the reason.
		Yanked any `json:"yanked"`
	} `json:"files"`
}

// linksInJSON returns the links of a PEP 691 page, resolved against base.
func linksInJSON(body io.Reader, page, base *url.URL) ([]Link, error) {
	var decoded jsonPage
	if err := json.NewDecoder(body).Decode(&decoded); err != nil {
		return nil, fmt.Errorf("read a page of %s: %w", page.Host, err)
	}

	var links []Link
	for _, file := range decoded.Files {
		address, ok := resolveLink(file.URL, page, base)
		if !ok {
			continue
		}
		link := newLink(address, page)
		if file.Hashes.SHA256 != "" {
			link.SHA256 = strings.ToLower(file.Hashes.SHA256)
		}
		link.Size = file.Size
		link.Uploaded = parseUploadTime(file.Uploaded)
		link.YankReason, link.Yanked = file.Yanked.(string)
		link.Yanked = link.Yanked || file.Yanked == true
		links = append(links, link)
	}
	return links, nil
}

// parseUploadTime returns the zero time if text is not a time.
func parseUploadTime(text string) time.Time {
	uploaded, _ := time.Parse(time.RFC3339, text)
	return uploaded
}
