package s3store

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"

	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// newHTTPClient starts from the SDK's client, which has the proxy settings and
// AWS_CA_BUNDLE in it.
func newHTTPClient(configured aws.HTTPClient) bucket.Client {
	base, ok := configured.(*awshttp.BuildableClient)
	if !ok {
		base = awshttp.NewBuildableClient()
	}
	return bucket.ClientFrom(base.GetTransport(), base.GetDialer())
}
