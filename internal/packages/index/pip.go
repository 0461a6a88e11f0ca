package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"stackbuild/internal/base/once"
	"stackbuild/internal/packages/statedir"
)

// Pip finds wheels and source archives where the machine's pip would look for them.
type Pip struct {
	// Python is the interpreter that pip runs in.
	Python string

	// locations are pip's find-links, extra-index-url and index-url, in that order.
	locations    []Location
	builtInIndex func() (string, error)
	connection   connectionSettings
	client       *client
	// pages caches the links of each page by its URL.
	pages once.Map[[]Link]
	// serving holds the URL of each location that has served a page.
	serving sync.Map
}

// loadPip asks pip for its settings.
func loadPip(ctx context.Context, home statedir.Dir) (*Pip, error) {
	python, err := FindPython()
	if err != nil {
		return nil, err
	}
	program := newPipProgram(ctx, python, home)
	options, err := program.options(ctx)
	if err != nil {
		return nil, err
	}

	builtInIndex := sync.OnceValues(func() (string, error) { return program.builtInIndex(ctx) })
	locations, err := pipLocations(options, builtInIndex)
	if err != nil {
		return nil, err
	}
	connection := connectionSettings{
		caBundle:      cmp.Or(options["cert"], os.Getenv("REQUESTS_CA_BUNDLE")),
		clientCert:    options["client-cert"],
		insecureHosts: strings.Fields(options["trusted-host"]),
		proxies:       map[string]string{"http": options["proxy"], "https": options["proxy"]},
	}
	client, err := newClient(connection)
	if err != nil {
		return nil, err
	}
	return &Pip{
		Python:       python,
		locations:    locations,
		builtInIndex: builtInIndex,
		connection:   connection,
		client:       client,
	}, nil
}

// parsePipConfig returns the options in the output of `pip config list`, whose lines read section.name='value'.
func parsePipConfig(config string) map[string]string {
	options := map[string]string{}
	// Later sections override earlier ones. ":env:" holds the PIP_* environment variables.
	for _, section := range []string{"global.", "install.", "download.", ":env:."} {
		for line := range strings.Lines(config) {
			setting, inSection := strings.CutPrefix(strings.TrimSpace(line), section)
			name, quoted, _ := strings.Cut(setting, "=")
			if !inSection || len(quoted) <= len("''") {
				continue
			}
			value := quoted[1 : len(quoted)-1]
			options[name] = strings.TrimSpace(strings.ReplaceAll(value, `\n`, " "))
		}
	}
	return options
}

// pipLocations returns the locations in pip's settings. They include no index if pip is set to use none.
func pipLocations(options map[string]string, builtInIndex func() (string, error)) ([]Location, error) {
	findLinks, err := parseLocations(options["find-links"], true)
	noIndex := slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(options["no-index"]))
	if err != nil || noIndex {
		return findLinks, err
	}

	mainIndex := options["index-url"]
	if mainIndex == "" {
		mainIndex, err = builtInIndex()
		if err != nil {
			return nil, err
		}
	}
	indexes, err := parseLocations(options["extra-index-url"]+" "+mainIndex, false)
	return append(findLinks, indexes...), err
}

// defaultIndexPattern matches pip's help once its whitespace is removed.
var defaultIndexPattern = regexp.MustCompile(`--index-url<url>.*?\(default:?(https?://[^)]+)\)`)

// pipDefaultIndex reads pip's built-in index from its help, since `pip config` does not show defaults.
func pipDefaultIndex(ctx context.Context, python string) (string, error) {
	// The help would show a configured index as the default.
	unconfigured := []string{"PIP_", "PIP_CONFIG_FILE=" + os.DevNull}
	help, err := runPip(ctx, unconfigured, python, "download", "--help")
	if err != nil {
		return "", fmt.Errorf("ask pip for its default index: %w", err)
	}
	// pip wraps its help to the terminal's width, possibly in the middle of the URL.
	unwrapped := strings.Join(strings.Fields(string(help)), "")
	match := defaultIndexPattern.FindStringSubmatch(unwrapped)
	if match == nil {
		return "", errors.New("pip does not say what its default index is; set PIP_INDEX_URL")
	}
	return match[1], nil
}

// parseLocations parses a list of URLs and local paths. Like pip, it skips a path that does not exist.
func parseLocations(list string, flat bool) ([]Location, error) {
	var locations []Location
	for _, location := range strings.Fields(list) {
		address, err := parseURL("an index in pip's settings", location)
		if err != nil {
			return nil, err
		}
		if address.Scheme == "" || address.Scheme == "file" {
			path, _ := filepath.Abs(address.Path)
			if _, err := os.Stat(path); err != nil {
				continue
			}
			address = &url.URL{Scheme: "file", Path: path}
		}
		locations = append(locations, Location{URL: address.String(), Flat: flat})
	}
	return locations, nil
}

// UVVariables returns the environment variables that make uv connect as pip does, since it does not read pip's
// settings.
func (p *Pip) UVVariables() []string {
	variables := []string{"UV_SYSTEM_CERTS=1"}
	for _, variable := range []struct{ name, value string }{
		{name: "UV_INSECURE_HOST", value: strings.Join(p.connection.insecureHosts, " ")},
		{name: "SSL_CERT_FILE", value: p.connection.caBundle},
		{name: "SSL_CLIENT_CERT", value: p.connection.clientCert},
		{name: "HTTP_PROXY", value: p.connection.proxies["http"]},
		{name: "HTTPS_PROXY", value: p.connection.proxies["https"]},
	} {
		if variable.value != "" {
			variables = append(variables, variable.name+"="+variable.value)
		}
	}
	return variables
}
