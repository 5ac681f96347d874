package cloudtest

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store/testserver"
)

const (
	// Account is the one that Azurite has.
	Account       = "cairntest"
	accountSecret = "a key for the tests alone"
)

// AccountKey opens the account.
var AccountKey = base64.StdEncoding.EncodeToString([]byte(accountSecret))

// Azure is a running Azurite.
type Azure struct {
	*testserver.Process
	Endpoint string
	Client   *http.Client // trusts its certificate
}

// StartAzure runs Azurite in memory.
func StartAzure() (*Azure, error) { return startAzure("http", http.DefaultClient) }

// StartAzureForTokens runs an Azurite that takes tokens, which it does only over TLS. Its certificate goes in dir.
func StartAzureForTokens(dir string) (*Azure, error) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	pair, file := lender.TLS.Certificates[0], filepath.Join(dir, "azurite.pem")
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return nil, err
	}
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		return nil, err
	}
	return startAzure("https", lender.Client(), "--oauth", "basic", "--cert", file, "--key", file)
}

func startAzure(scheme string, client *http.Client, flags ...string) (*Azure, error) {
	node, err := exec.LookPath("node")
	if err != nil {
		return nil, err
	}
	modules, err := testserver.NodeTool("azurite")
	if err != nil {
		return nil, err
	}
	process, err := testserver.Program{
		Command: func(host, port string) []string {
			return append([]string{
				node, filepath.Join(modules, "azurite/dist/src/blob/main.js"), "--blobHost", host, "--blobPort", port,
				"--inMemoryPersistence", "--disableTelemetry", "--silent", "--blobKeepAliveTimeout", "600",
			}, flags...)
		},
		// The library behind the telemetry has some of its own.
		Env:   []string{"AZURITE_ACCOUNTS=" + Account + ":" + AccountKey, "APPLICATION_INSIGHTS_NO_STATSBEAT=true"},
		Ready: says("successfully listens"),
	}.Start()
	if err != nil {
		return nil, err
	}
	return &Azure{process, scheme + "://" + process.Addr + "/" + Account, client}, nil
}

// AzureEnv returns the settings for the account's key at an endpoint.
func AzureEnv(endpoint string) []string {
	return []string{
		"AZURE_STORAGE_SERVICE_ENDPOINT=" + endpoint, "AZURE_STORAGE_ACCOUNT=" + Account, "AZURE_STORAGE_KEY=" + AccountKey,
		"AZURE_STORAGE_CONNECTION_STRING=", "AZURE_STORAGE_SAS_TOKEN=",
		// Should a test lose its key, the search for an identity ends in the environment.
		"AZURE_TOKEN_CREDENTIALS=EnvironmentCredential", "AZURE_TENANT_ID=",
	}
}

// Env implements Cloud.
func (a *Azure) Env() []string { return AzureEnv(a.Endpoint) }

// NewBucket implements Cloud.
func (a *Azure) NewBucket() (string, error) {
	name := newName()
	return "az://" + name, create(a.Client, http.MethodPut, a.Endpoint+"/"+name+"?restype=container&"+SAS("cw"), "")
}

// SAS returns a token for the whole account.
func SAS(permissions string) string {
	const services, resources, end, version = "b", "sco", "2100-01-01T00:00:00Z", "2020-12-06"
	mac := hmac.New(sha256.New, []byte(accountSecret))
	mac.Write([]byte(strings.Join([]string{Account, permissions, services, resources, "", end, "", "", version, "", ""}, "\n")))
	return url.Values{
		"sv": {version}, "ss": {services}, "srt": {resources}, "sp": {permissions}, "se": {end}, "sig": {base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}.Encode()
}
