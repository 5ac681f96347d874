package s3test

import (
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// What every Server accepts.
const (
	AccessKey = "cairn-test"
	SecretKey = "cairn-test-secret"
	Region    = "us-east-1"
)

// Env returns the AWS_* settings, as KEY=VALUE, for a test endpoint. They also
// blank out whatever could lead a client to the developer's own account.
func Env(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint,
		"AWS_ACCESS_KEY_ID=" + AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_REGION=" + Region,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_ENDPOINT_URL_S3=",
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=",
		"AWS_CA_BUNDLE=",
		"AWS_PROFILE=",
		"AWS_DEFAULT_PROFILE=",
		"AWS_SESSION_TOKEN=",
	}
}

// Setenv applies env through t, which is a *testing.T or a testscript.Env.
func Setenv(t interface{ Setenv(key, value string) }, env []string) {
	for _, setting := range env {
		key, value, _ := strings.Cut(setting, "=")
		t.Setenv(key, value)
	}
}

// sign replaces req's signature. The body is left unsigned.
func sign(req *http.Request) error {
	const payload = "UNSIGNED-PAYLOAD"
	req.Header.Set("X-Amz-Content-Sha256", payload)
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	credentials := aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: SecretKey}
	return signer.SignHTTP(req.Context(), credentials, req, payload, "s3", Region, time.Now())
}
