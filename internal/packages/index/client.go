package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/bgentry/go-netrc/netrc"
	"github.com/cenkalti/backoff/v5"

	"stackbuild/internal/base/buildinfo"
	"stackbuild/internal/base/redact"
)

const (
	maxAttempts  = 3
	maxRedirects = 10
	// A caching mirror may be silent for this long while it fetches a large file for the first time.
	defaultStallTimeout = 3 * time.Minute
)

// A transientError may not happen again, so the request is retried.
type transientError struct{ error }

// A refusedError is a server's answer that it will not serve a request, such as 403 Forbidden.
type refusedError struct {
	error
	status int
}

func isRefused(err error) bool {
	var refused refusedError
	return errors.As(err, &refused)
}

// IsForbidden reports whether an error is an answer of 403 Forbidden, which may mean only that a package is absent.
func IsForbidden(err error) bool {
	refused, ok := errors.AsType[refusedError](err)
	return ok && refused.status == http.StatusForbidden
}

// A client makes HTTP requests with retries, a stall timeout and credentials from .netrc.
type client struct {
	http *http.Client
	// accept is the Accept header, or "".
	accept string
	// stallTimeout is how long a request may go without receiving anything.
	stallTimeout time.Duration
}

func newClient(settings connectionSettings) (*client, error) {
	transport, err := newTransport(settings)
	if err != nil {
		return nil, err
	}
	return &client{
		http:         &http.Client{Transport: transport, CheckRedirect: checkRedirect},
		stallTimeout: defaultStallTimeout,
	}, nil
}

// checkRedirect stops redirect loops, and keeps a remote server from redirecting to a local file.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	remoteToLocal := next.URL.Scheme == "file" && earlier[0].URL.Scheme != "file"
	if len(earlier) >= maxRedirects || remoteToLocal {
		return errors.New("the server redirects too many times, or to a local file")
	}
	return nil
}

// ignoreResponse is the reader of a request that is made only for its status.
func ignoreResponse(*http.Response) error { return nil }

// do makes a request and passes a successful response to read. After a transient error it starts again,
// so read may be called more than once.
func (c *client) do(ctx context.Context, method string, address *url.URL, read func(*http.Response) error) error {
	var transient transientError
	attempt := func() (struct{}, error) {
		err := c.doOnce(ctx, method, address, read)
		if !errors.As(err, &transient) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}
	delays := &backoff.ExponentialBackOff{InitialInterval: time.Second / 2, Multiplier: 2, MaxInterval: time.Minute}
	_, err := backoff.Retry(ctx, attempt,
		backoff.WithBackOff(delays), backoff.WithMaxTries(maxAttempts), backoff.WithMaxElapsedTime(0))

	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.As(err, &transient) {
		// The cause may quote the URL of a redirect, with its credentials.
		cause := redact.URLs(transient.Error())
		return fmt.Errorf(
			"%s failed %d times: %s; check the network, and the proxy and mirror settings of pip and conda",
			address.Host, maxAttempts, cause)
	}
	return err
}

// doOnce makes one attempt at a request. A watchdog cancels it if nothing arrives for the stall timeout.
func (c *client) doOnce(ctx context.Context, method string, address *url.URL, read func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.stallTimeout, func() {
		cancel(fmt.Errorf("nothing arrived for %s", c.stallTimeout))
	})
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, method, address.String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "stackbuild/"+buildinfo.Version)
	if c.accept != "" {
		request.Header.Set("Accept", c.accept)
	}
	if address.User == nil {
		addNetrcCredentials(request)
	}

	response, err := c.http.Do(request)
	if err != nil {
		// Unwrap the url.Error, because it repeats the URL, which may hold a token.
		return transientError{cmp.Or(context.Cause(ctx), errors.Unwrap(err), err)}
	}
	defer response.Body.Close()
	if err := statusError(response, address); err != nil {
		return err
	}

	response.Body = io.NopCloser(&watchedBody{
		body:          response.Body,
		resetWatchdog: func() { watchdog.Reset(c.stallTimeout) },
		cancelCause:   func() error { return context.Cause(ctx) },
	})
	return read(response)
}

// statusError returns the error for a response's status, or nil for 200 OK.
func statusError(response *http.Response, address *url.URL) error {
	status := response.StatusCode
	switch {
	case status == http.StatusOK:
		return nil
	case status == http.StatusNotFound || status == http.StatusGone:
		return fmt.Errorf("%w on %s", ErrNotFound, cmp.Or(address.Host, address.Path))
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return transientError{fmt.Errorf("it answered %s", response.Status)}
	}
	err := fmt.Errorf("%s answered %s; check the credentials for it in the index's URL or in ~/.netrc",
		address.Host, response.Status)
	return refusedError{error: err, status: status}
}

// addNetrcCredentials authenticates a request if .netrc names its host. The file's default entry is never sent.
func addNetrcCredentials(request *http.Request) {
	home, _ := os.UserHomeDir()
	file, err := netrc.ParseFile(cmp.Or(os.Getenv("NETRC"), filepath.Join(home, ".netrc")))
	if err != nil {
		return
	}
	machine := file.FindMachine(request.URL.Hostname())
	if machine != nil && !machine.IsDefault() {
		request.SetBasicAuth(machine.Login, machine.Password)
	}
}

// A watchedBody resets the stall watchdog whenever bytes arrive, and reports a broken transfer as a transientError.
type watchedBody struct {
	body          io.Reader
	resetWatchdog func()
	// cancelCause returns why the request was cancelled, or nil.
	cancelCause func() error
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.resetWatchdog()
	if err != nil && !errors.Is(err, io.EOF) {
		return n, transientError{cmp.Or(b.cancelCause(), err)}
	}
	return n, err
}
