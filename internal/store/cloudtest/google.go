package cloudtest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn/internal/store/testserver"
)

// Email is that of the one service account.
const Email = "cairn@tests.iam.gserviceaccount.com"

// Google is a running fake-gcs-server, and a gate to it that checks credentials and links.
type Google struct {
	// Emulator is the server's own address, and Endpoint the gate's.
	Emulator, Endpoint string

	process *testserver.Process
	gate    *httptest.Server
	keyFile string
}

// StartGoogle runs the server in memory, and writes the account's key file to dir.
func StartGoogle(dir string) (*Google, error) {
	binary, err := testserver.GoTool("github.com/fsouza/fake-gcs-server")
	if err != nil {
		return nil, err
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	process, err := testserver.Program{
		Command: func(host, port string) []string {
			return []string{binary, "-backend", "memory", "-scheme", "http", "-host", host, "-port", port}
		},
		Ready: says("server started"),
	}.Start()
	if err != nil {
		return nil, err
	}
	g := &Google{Emulator: process.Addr, process: process, gate: httptest.NewServer(newGate(key, process.Addr)), keyFile: filepath.Join(dir, "google-key.json")}
	g.Endpoint = g.gate.URL
	file, _ := json.Marshal(map[string]string{ // never fails
		"type": "service_account", "client_email": Email, "token_uri": g.Endpoint + "/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	if err := os.WriteFile(g.keyFile, file, 0o600); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Env implements Cloud. With a key file named, the library never looks for a metadata server.
func (g *Google) Env() []string { return g.EnvAt(g.Endpoint) }

// EnvAt is Env with another endpoint.
func (g *Google) EnvAt(endpoint string) []string {
	return []string{"GOOGLE_APPLICATION_CREDENTIALS=" + g.keyFile, "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE=" + endpoint + "/storage/v1/", "STORAGE_EMULATOR_HOST="}
}

// NewBucket implements Cloud.
func (g *Google) NewBucket() (string, error) {
	name := newName()
	return "gs://" + name, create(http.DefaultClient, http.MethodPost, "http://"+g.Emulator+"/storage/v1/b", `{"name":"`+name+`"}`)
}

// Close implements Cloud.
func (g *Google) Close() {
	g.process.Close()
	g.gate.Close()
}
