package s3store

import (
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"

	"github.com/cairn-workspaces/cairn/internal/store"
)

const idleConnections = 64

// httpClient reports progress to the watchdog, and follows no redirect.
type httpClient struct{ transport *http.Transport }

// newHTTPClient starts from the SDK's client, which has the proxy settings and
// AWS_CA_BUNDLE in it.
func newHTTPClient(configured aws.HTTPClient) httpClient {
	base, ok := configured.(*awshttp.BuildableClient)
	if !ok {
		base = awshttp.NewBuildableClient()
	}
	t := base.GetTransport()
	t.DialContext = dialWith(base.GetDialer())
	t.MaxIdleConns, t.MaxIdleConnsPerHost = idleConnections, idleConnections
	t.DisableCompression = true
	// Providers cap each connection's rate, and HTTP/2 would put every range on one.
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	if t.TLSClientConfig != nil {
		t.TLSClientConfig.NextProtos = []string{"http/1.1"}
	}
	return httpClient{t}
}

func (c httpClient) Do(req *http.Request) (*http.Response, error) {
	progress := store.Progress(req.Context())
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = store.Watched(req.Body, progress)
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	progress()
	resp.Body = store.Watched(resp.Body, progress)
	return resp, nil
}
