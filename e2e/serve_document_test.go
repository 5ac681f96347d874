package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const documentFile = "../docs/openapi.json"

// apiDocument is the committed OpenAPI document.
type apiDocument struct {
	whole  any
	routes *http.ServeMux
	// answers holds the schemas by route and status, as in "GET /api/audit 200".
	answers map[string]*jsonschema.Schema
}

var readDocument = sync.OnceValues(func() (*apiDocument, error) {
	d, compiler := &apiDocument{routes: http.NewServeMux(), answers: map[string]*jsonschema.Schema{}}, jsonschema.NewCompiler()
	text, err := os.ReadFile(documentFile)
	if err == nil {
		err = json.Unmarshal(text, &d.whole)
	}
	if err != nil {
		return nil, err
	}
	compiler.AssertFormat()
	for path, methods := range d.whole.(map[string]any)["paths"].(map[string]any) {
		for method, operation := range methods.(map[string]any) {
			route := strings.ToUpper(method) + " " + path
			d.routes.Handle(route, http.NotFoundHandler())
			for _, status := range []string{"200", "default"} {
				if pick(operation, "responses."+status+".content.application/json") == nil {
					continue
				}
				pointer := fmt.Sprintf("#/paths/%s/%s/responses/%s/content/application~1json/schema", url.PathEscape(strings.ReplaceAll(path, "/", "~1")), method, status)
				if d.answers[route+" "+status], err = compiler.Compile(documentFile + pointer); err != nil {
					return nil, err
				}
			}
		}
	}
	return d, nil
})

func document(t *testing.T) *apiDocument {
	t.Helper()
	d, err := readDocument()
	must(t, err)
	return d
}

// patternOf returns the document's route for a call, or "".
func (d *apiDocument) patternOf(route string) string {
	method, path, _ := strings.Cut(route, " ")
	_, pattern := d.routes.Handler(httptest.NewRequest(method, path, nil))
	return pattern
}

// pick follows a path such as "files.0.path". A "*" is every item of an array.
func pick(value any, path string) any {
	if path == "" {
		return value
	}
	step, rest, _ := strings.Cut(path, ".")
	switch value := value.(type) {
	case map[string]any:
		return pick(value[step], rest)
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i < len(value) {
			return pick(value[i], rest)
		}
		all := []any{}
		for _, item := range value {
			all = append(all, pick(item, rest))
		}
		return all
	}
	return nil
}

// fitted is an answer that fits the document.
type fitted struct {
	reply
	t     *testing.T
	value any
}

func (f fitted) get(path string) string { return fmt.Sprint(pick(f.value, path)) }

// has checks fields, each given as "path=value".
func (f fitted) has(fields ...string) fitted {
	f.t.Helper()
	for _, field := range fields {
		path, want, _ := strings.Cut(field, "=")
		wantEqual(f.t, fmt.Sprintf("%s of %.2000s", path, f.body), f.get(path), want)
	}
	return f
}

// ok calls a route as an admin.
func (s *liveServer) ok(route string, body any) fitted {
	s.t.Helper()
	return s.expect(s.admin, http.StatusOK, route, body)
}

// expect calls a route, and checks the status and that the answer fits the document.
func (s *liveServer) expect(token string, status int, route string, body any) fitted {
	s.t.Helper()
	d, f, kind := document(s.t), fitted{reply: s.apiAs(token, route, body), t: s.t}, " default"
	if wantEqual(s.t, fmt.Sprintf("the status of %.200s: %.2000s", route, f.body), f.status, status); status == http.StatusOK {
		kind = " 200"
	}
	_ = json.Unmarshal([]byte(f.body), &f.value) // a file is no JSON
	if schema := d.answers[d.patternOf(route)+kind]; schema != nil {
		if err := schema.Validate(f.value); err != nil {
			s.t.Errorf("%s: %v\n%s", route, err, f.body)
		}
	}
	return f
}

// paged follows a list's cursors, with two items to a page.
func (s *liveServer) paged(path, field string) string {
	s.t.Helper()
	var all []any
	for cursor := ""; cursor != "<nil>"; {
		page := s.ok("GET "+path+"?limit=2&cursor="+url.QueryEscape(cursor), nil)
		items := pick(page.value, field).([]any)
		wantAtMost(s.t, "the items of a page", int64(len(items)), 2)
		all, cursor = append(all, items...), page.get("next_cursor")
	}
	return fmt.Sprint(all)
}

func TestServedDocumentTypesTheExample(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite())
	wantEqual(t, "the served document is the committed one", reflect.DeepEqual(s.ok("GET /api/openapi.json", nil).value, document(t).whole), true)

	example, err := filepath.Abs("../examples/typescript")
	must(t, err)
	m := s.reporting("echo 1 >a; cairn checkpoint -m first; echo 2 >b; cairn checkpoint -m second")
	m.extraEnv = append(m.extraEnv, "EXAMPLE="+example)
	output := m.sh(`cd "$EXAMPLE"; [ -d node_modules ] || { echo 'scripts/test installs what the example needs'; exit 1; }
		npm run -s --no-update-notifier build; node dist/history.js shop`)
	wantContains(t, output, "2 second: b\n1 first: a\nrolled back, as checkpoint 3\npublished as publish/preview/")
	w.cold().wantOutput("ls", "a")
}
