package index

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"stackbuild/internal/base/once"
)

// Channel is the only conda channel that stackbuild uses.
const Channel = "conda-forge"

// Conda finds conda packages where the machine's conda clients would look for them.
type Conda struct {
	// Settings is the part of the user's rc files that says how to reach the channel.
	Settings CondaSettings

	// mirrors are the URLs of the channel, in the order in which they are tried. There is at least one.
	mirrors []*url.URL
	client  *client
	// listings caches the repodata of each subdir by its URL.
	listings once.Map[listing]
}

// loadConda reads the conda settings. If they do not say where the channel is, it asks a client for the default.
func loadConda(ctx context.Context, toolsDir string) (*Conda, error) {
	settings, err := readCondaSettings()
	if err != nil {
		return nil, err
	}
	if len(settings.mirrors()) == 0 {
		// The solver is given these settings too, so it will use the same server as the downloads.
		settings.ChannelAlias, err = defaultChannelAlias(ctx, toolsDir)
		if err != nil {
			return nil, err
		}
	}

	var mirrors []*url.URL
	for _, mirror := range settings.mirrors() {
		address, err := parseURL("the mirror of "+Channel+" in the conda settings", mirror)
		if err != nil {
			return nil, err
		}
		mirrors = append(mirrors, address)
	}
	client, err := newClient(settings.connection())
	if err != nil {
		return nil, err
	}
	return &Conda{Settings: settings, mirrors: mirrors, client: client}, nil
}

// ID returns a short hash of the channel's mirrors.
func (c *Conda) ID() string {
	var addresses []string
	for _, mirror := range c.mirrors {
		addresses = append(addresses, mirror.String())
	}
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(strings.Join(addresses, " "))))
}

// Ping checks that the channel answers.
func (c *Conda) Ping(ctx context.Context) error {
	if err := c.tryMirrors(ctx, http.MethodHead, "noarch/repodata.json", ignoreResponse); err != nil {
		return fmt.Errorf("reach %s: %w", Channel, err)
	}
	return nil
}

// tryMirrors requests a file from each mirror until one succeeds. If none does, it returns the last error.
func (c *Conda) tryMirrors(ctx context.Context, method, file string, read func(*http.Response) error) error {
	var err error
	for _, mirror := range c.mirrors {
		err = c.client.do(ctx, method, mirror.JoinPath(file), read)
		if err == nil {
			return nil
		}
	}
	return err
}
