package server

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// maxWants bounds the request of a fetch. A partial clone names every blob that it wants.
const maxWants = 64 << 20

const flushPacket = "0000"

func packet(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }

func (s *Server) routeGit(mux *http.ServeMux) {
	// git-lfs adds ".git" to a clone address that lacks it.
	for _, base := range []string{projectPath + "/git", projectPath + "/git.git"} {
		mux.Handle("GET "+base+"/info/refs", s.handle(s.advertise))
		mux.Handle("POST "+base+"/git-upload-pack", s.handle(s.fetch))
		mux.Handle("POST "+base+"/git-receive-pack", s.handle(s.push))
		s.routeLFS(mux, base+"/info/lfs")
	}
}

func (s *Server) stored(r *http.Request, scope access.Scope) (*workdir.Stored, error) {
	return s.fleet.Stored(caller(r.Context()), scope, r.PathValue("workspace"))
}

func (s *Server) advertise(w http.ResponseWriter, r *http.Request) error {
	service := r.URL.Query().Get("service")
	w.Header().Set("Content-Type", "application/x-"+service+"-advertisement")
	switch service {
	case "git-receive-pack":
		return s.advertisePush(w, r)
	case "git-upload-pack":
		if _, err := s.fleet.Open(r.Context(), caller(r.Context()), r.PathValue("workspace")); err != nil {
			return err
		}
		preamble := packet("# service=git-upload-pack\n") + flushPacket
		if strings.Contains(protocolOf(r), "version=2") {
			preamble = ""
		}
		return s.uploadPack(w, r, preamble, nil)
	}
	return httpapi.Failf(cairn.ErrInvalid, "only git's smart protocol is served")
}

var plainProtocol = regexp.MustCompile(`^[a-z0-9=:-]{0,100}$`)

func protocolOf(r *http.Request) string {
	if protocol := r.Header.Get("Git-Protocol"); plainProtocol.MatchString(protocol) {
		return protocol
	}
	return ""
}

// body returns a request of git's, which compresses the longer ones.
func body(r *http.Request, limit int64) (io.Reader, error) {
	content := r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		var err error
		if content, err = gzip.NewReader(r.Body); err != nil {
			return nil, httpapi.Failf(cairn.ErrInvalid, "the body is not gzip: %v", err)
		}
	}
	return http.MaxBytesReader(nil, content, limit), nil
}

func (s *Server) fetch(w http.ResponseWriter, r *http.Request) error {
	wants, err := body(r, maxWants)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
	_ = http.NewResponseController(w).EnableFullDuplex() // git may answer before it has read all
	return s.uploadPack(w, r, "", wants)
}

func (s *Server) uploadPack(w http.ResponseWriter, r *http.Request, preamble string, request io.Reader) error {
	stored, err := s.stored(r, access.Read)
	if err != nil {
		return err
	}
	return s.cache.use(r.Context(), stored, func(repo mirror.Repo, _ wslog.State) error {
		done, err := s.cache.admit(r.Context())
		if err != nil {
			return err
		}
		defer done()
		if preamble != "" {
			fmt.Fprint(w, preamble)
		}
		return repo.UploadPack(r.Context(), protocolOf(r), request, prompt{w})
	})
}

// prompt sends each write at once, so that git's signs of life get through during a long count.
type prompt struct{ w http.ResponseWriter }

func (p prompt) Write(data []byte) (int, error) {
	n, err := p.w.Write(data)
	if err == nil {
		err = http.NewResponseController(p.w).Flush()
	}
	return n, err
}

// readPacket returns the text of a packet, which is empty for a flush.
func readPacket(in *bufio.Reader) (string, error) {
	var header [4]byte
	var length int
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return "", err
	}
	if _, err := fmt.Sscanf(string(header[:]), "%04x", &length); err != nil || length < 0 || length > 0 && length <= 4 {
		return "", fmt.Errorf("a packet has the length %q", header)
	}
	text := make([]byte, max(length-4, 0))
	_, err := io.ReadFull(in, text)
	return string(text), err
}
