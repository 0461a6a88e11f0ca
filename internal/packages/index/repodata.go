package index

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/klauspost/compress/zstd"
)

// A listing maps the name of each file in a subdir of a conda channel to its SHA-256.
type listing map[string]string

// listing returns what a subdir's repodata lists, or nil if the mirror has no repodata.
func (c *Conda) listing(ctx context.Context, subdir *url.URL) (listing, error) {
	return c.listings.Get(subdir.String(), func() (listing, error) { return c.fetchListing(ctx, subdir) })
}

// fetchListing prefers the compressed repodata, which not every mirror has.
func (c *Conda) fetchListing(ctx context.Context, subdir *url.URL) (listing, error) {
	hashes, err := c.fetchRepodata(ctx, subdir.JoinPath("repodata.json.zst"), readCompressedRepodata)
	if errors.Is(err, ErrNotFound) || isRefused(err) {
		hashes, err = c.fetchRepodata(ctx, subdir.JoinPath("repodata.json"), readRepodata)
	}
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the list of %s's packages: %w", Channel, err)
	}
	return hashes, nil
}

func (c *Conda) fetchRepodata(
	ctx context.Context, address *url.URL, decode func(io.Reader) (listing, error),
) (listing, error) {
	var hashes listing
	err := c.client.do(ctx, http.MethodGet, address, func(response *http.Response) error {
		var err error
		hashes, err = decode(response.Body)
		return err
	})
	return hashes, err
}

func readCompressedRepodata(r io.Reader) (listing, error) {
	decompressed, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer decompressed.Close()
	return readRepodata(decompressed)
}

// readRepodata decodes one package at a time, because conda-forge's repodata is hundreds of megabytes.
func readRepodata(r io.Reader) (listing, error) {
	decoder := json.NewDecoder(r)
	hashes := listing{}
	readPackage := func(fileName string) error {
		var record struct {
			SHA256 string `json:"sha256"`
		}
		if err := decoder.Decode(&record); err != nil {
			return err
		}
		hashes[fileName] = record.SHA256
		return nil
	}

	err := forEachMember(decoder, func(section string) error {
		if section == "packages" || section == "packages.conda" {
			return forEachMember(decoder, readPackage)
		}
		var skipped json.RawMessage
		return decoder.Decode(&skipped)
	})
	return hashes, err
}

// forEachMember reads a JSON object, or null, and calls readValue for each key. That must decode the key's value.
func forEachMember(decoder *json.Decoder, readValue func(key string) error) error {
	opening, err := decoder.Token()
	if err != nil || opening == nil {
		return err
	}
	if opening != json.Delim('{') {
		return errors.New("it is not a channel's repodata; check the mirror settings of conda")
	}

	for {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		key, isKey := token.(string)
		if !isKey {
			// The only other token that can come here is the closing brace.
			return nil
		}
		if err := readValue(key); err != nil {
			return err
		}
	}
}
