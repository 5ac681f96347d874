package server

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"testing"
)

var updateDocument = flag.Bool("update", false, "write docs/openapi.json anew")

func TestOpenAPIDocumentIsCommitted(t *testing.T) {
	const path = "../../docs/openapi.json"
	s := new(Server)
	s.routeAPI(http.NewServeMux())
	want, err := json.MarshalIndent(s.api.OpenAPI(), "", "  ")
	want = append(want, '\n')
	if err == nil && *updateDocument {
		err = os.WriteFile(path, want, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s is out of date (%v); run: go test ./internal/server -run OpenAPI -update", path, err)
	}
}
