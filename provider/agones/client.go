package agones

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// These are far below client-go's defaults, under which a black-holed API
// server goes unnoticed for 45 s and a reconnection can hang for 30 s.
const (
	connectTimeout = 4 * time.Second
	pingAfter      = 2 * time.Second
	pingTimeout    = 3 * time.Second
)

// client speaks JSON with an API server.
type client struct {
	http   *http.Client
	base   *url.URL
	config *rest.Config
}

// connect also returns the namespace of the kubeconfig's context, or of this pod.
func connect(kubeconfig string) (api *client, namespace string, err error) {
	loading := clientcmd.NewDefaultClientConfigLoadingRules()
	loading.ExplicitPath, loading.MigrationRules = kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loading, &clientcmd.ConfigOverrides{})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured: give --kubeconfig, set KUBECONFIG, run in a pod, or use --gameservers-file")
	} else if err != nil {
		return nil, "", err
	}
	if namespace, _, err = loader.Namespace(); err != nil {
		return nil, "", err
	}
	config.UserAgent = "postern"
	// A dialer of our own also gets us a transport of our own, which we may change.
	config.Dial = (&net.Dialer{Timeout: connectTimeout}).DialContext
	config.Wrap(func(rt http.RoundTripper) http.RoundTripper {
		tighten(rt)
		return rt
	})
	api = &client{config: config}
	if api.base, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, "", err
	}
	api.http, err = rest.HTTPClientFor(config)
	return api, namespace, err
}

func tighten(rt http.RoundTripper) {
	switch t := rt.(type) {
	case *http.Transport:
		t.TLSHandshakeTimeout = connectTimeout
		t.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout}
	case utilnet.RoundTripperWrapper:
		tighten(t.WrappedRoundTripper())
	}
}

// get hands the answer to read, and gives up once the server has been silent
// for as long as patience.
func (c *client) get(ctx context.Context, path string, query url.Values, patience time.Duration, read func(*json.Decoder) error) error {
	return c.do(ctx, http.MethodGet, path, query, nil, patience, read)
}

// send makes a POST, or a PATCH with a merge patch.
func (c *client) send(ctx context.Context, method, path string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return c.do(ctx, method, path, nil, body, watchSilence, func(dec *json.Decoder) error { return dec.Decode(new(json.RawMessage)) })
}

func (c *client) do(ctx context.Context, method, path string, query url.Values, body []byte, patience time.Duration, read func(*json.Decoder) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(patience, func() { cancel(fmt.Errorf("%s has been silent for %v", c.base.Host, patience)) })
	defer timer.Stop()

	address := c.base.JoinPath(path)
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/json")
	switch method {
	case http.MethodPost:
		request.Header.Set("Content-Type", "application/json")
	case http.MethodPatch:
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("no answer from %s: %w", c.base.Host, errors.Unwrap(err)))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated {
		refusal := &apiError{Message: http.StatusText(response.StatusCode)}
		_ = json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(refusal) // not every refusal is a Status
		refusal.Code = response.StatusCode
		return refusal
	}
	if err := read(json.NewDecoder(timedReader{response.Body, timer, patience})); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// timedReader runs the timer only while it waits for the server.
type timedReader struct {
	io.Reader
	timer    *time.Timer
	patience time.Duration
}

func (r timedReader) Read(p []byte) (int, error) {
	r.timer.Reset(r.patience)
	defer r.timer.Stop()
	return r.Reader.Read(p)
}

// apiError is a Kubernetes Status.
type apiError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *apiError) Error() string { return fmt.Sprintf("HTTP %d: %.500s", e.Code, e.Message) }

func statusCode(err error) int {
	if refusal, ok := errors.AsType[*apiError](err); ok {
		return refusal.Code
	}
	return 0
}
