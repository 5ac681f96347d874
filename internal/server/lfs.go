package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

const (
	lfsType     = "application/vnd.git-lfs+json"
	lfsLinkLife = time.Hour
	mostInBatch = 1000
)

type lfsObject struct {
	OID           string               `json:"oid"`
	Size          int64                `json:"size"`
	Authenticated bool                 `json:"authenticated,omitempty"`
	Actions       map[string]lfsAction `json:"actions,omitempty"`
	Error         *lfsError            `json:"error,omitempty"`
}

type lfsAction struct {
	Href      string            `json:"href"`
	Header    map[string]string `json:"header,omitempty"`
	ExpiresAt time.Time         `json:"expires_at,omitzero"`
}

type lfsError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (s *Server) routeLFS(mux *http.ServeMux, base string) {
	mux.Handle("POST "+base+"/objects/batch", s.handle(s.lfsBatch))
	mux.Handle("GET "+base+"/objects/{oid}", s.handle(s.lfsDownload))
	mux.Handle("PUT "+base+"/objects/{oid}", s.handle(s.lfsUpload))
	mux.Handle("POST "+base+"/verify", s.handle(s.lfsVerify))
}

func writeLFS(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", lfsType)
	httpapi.Write(w, http.StatusOK, value)
}

func parseOID(text string) (id wire.Hash, err error) {
	if id.UnmarshalText([]byte(text)) != nil || id.String() != text {
		err = httpapi.Failf(cairn.ErrInvalid, "an object's id is a SHA-256 in lower-case hex")
	}
	return id, err
}

// withLarge calls do with the means to find a workspace's LFS objects.
func (s *Server) withLarge(r *http.Request, scope access.Scope, do func(mirror.Repo, *wslog.Log) error) error {
	stored, err := s.stored(r, scope)
	if err != nil {
		return err
	}
	err = s.cache.use(r.Context(), stored, func(repo mirror.Repo, _ wslog.State) error { return do(repo, stored.Log()) })
	if errors.Is(err, mirror.ErrNoObject) {
		return httpapi.Failf(cairn.ErrNotFound, "%v", err)
	}
	return err
}

// findLarge keeps an upload from those who may only read, until a commit names it.
func findLarge(ctx context.Context, repo mirror.Repo, log *wslog.Log, id wire.Hash, size int64) (mirror.Large, error) {
	if !repo.Names(id) && !caller(ctx).Has(access.Write, log.Workspace) {
		return mirror.Large{}, fmt.Errorf("%w: %s", mirror.ErrNoObject, id)
	}
	return repo.FindLarge(ctx, log, id, size)
}

func (s *Server) lfsBatch(w http.ResponseWriter, r *http.Request) error {
	var batch struct {
		Operation string
		Objects   []lfsObject
		Algorithm string `json:"hash_algo"`
	}
	if err := decode(r, 1<<20, &batch); err != nil {
		return err
	}
	scope, known := map[string]access.Scope{"download": access.Read, "upload": access.Write}[batch.Operation]
	if !known || len(batch.Objects) > mostInBatch || cmp.Or(batch.Algorithm, "sha256") != "sha256" {
		return httpapi.Failf(cairn.ErrInvalid, "a batch is a download or an upload of at most %d objects, named by SHA-256", mostInBatch)
	}
	return s.withLarge(r, scope, func(repo mirror.Repo, log *wslog.Log) error {
		objects := make([]lfsObject, len(batch.Objects))
		var group errgroup.Group
		group.SetLimit(16)
		for i, asked := range batch.Objects {
			group.Go(func() (err error) {
				objects[i], err = s.lfsAnswer(r, repo, log, scope == access.Write, asked)
				return err
			})
		}
		err := group.Wait()
		if err == nil {
			writeLFS(w, map[string]any{"transfer": "basic", "objects": objects, "hash_algo": "sha256"})
		}
		return err
	})
}

func (s *Server) lfsAnswer(r *http.Request, repo mirror.Repo, log *wslog.Log, uploading bool, asked lfsObject) (lfsObject, error) {
	ctx, object := r.Context(), lfsObject{OID: asked.OID, Size: asked.Size, Authenticated: true}
	refuse := func(code int, message string) (lfsObject, error) {
		object.Error = &lfsError{code, message}
		return object, nil
	}
	id, err := parseOID(asked.OID)
	if err != nil || asked.Size < 0 {
		return refuse(http.StatusUnprocessableEntity, "its id or size is not valid")
	}
	if uploading && asked.Size > s.MaxUpload {
		return refuse(http.StatusUnprocessableEntity, "it is over the server's limit of "+strconv.FormatInt(s.MaxUpload, 10)+" bytes")
	}
	large, err := findLarge(ctx, repo, log, id, asked.Size)
	base := s.address(r) + "/api/projects/" + log.Workspace + "/git/info/lfs"
	own := func(path string) lfsAction {
		return lfsAction{Href: base + path, Header: map[string]string{"Authorization": r.Header.Get("Authorization")}}
	}
	var link store.Link
	name, staged := "download", wire.NewID()
	switch missing := errors.Is(err, mirror.ErrNoObject); {
	case missing && !uploading:
		return refuse(http.StatusNotFound, "the workspace has no such object")
	case missing && asked.Size <= maxLinked:
		name = "upload"
		link, err = s.link(ctx, stagingName(log.Workspace, staged), store.ToCreate, lfsLinkLife)
	case missing:
		name, err = "upload", nil
	case uploading: // the workspace has it
		return object, err
	case large.Upload != "":
		link, err = s.link(ctx, large.Upload, store.ToRead, lfsLinkLife)
	}
	object.Actions = map[string]lfsAction{name: own("/objects/" + asked.OID)}
	if link.URL != "" {
		object.Actions[name] = lfsAction{Href: link.URL, Header: link.Header, ExpiresAt: link.Expires.UTC().Truncate(time.Second)}
	}
	if uploading {
		object.Actions["verify"] = own("/verify?staged=" + staged.String())
	}
	return object, err
}

// stagingName is where an upload by link waits until it has been checked.
func stagingName(workspace string, id wire.ID) string {
	return mirror.UploadDir(workspace) + "/incoming/" + id.String()
}

func (s *Server) lfsDownload(w http.ResponseWriter, r *http.Request) error {
	id, err := parseOID(r.PathValue("oid"))
	if err != nil {
		return err
	}
	return s.withLarge(r, access.Read, func(repo mirror.Repo, log *wslog.Log) error {
		large, err := findLarge(r.Context(), repo, log, id, -1)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.FormatInt(large.Size, 10))
		return large.Copy(r.Context(), log, w)
	})
}

var errWrongContent = httpapi.Failf(cairn.ErrInvalid, "the content does not have the object's id, so it was not kept")

func (s *Server) lfsUpload(_ http.ResponseWriter, r *http.Request) error {
	id, err := parseOID(r.PathValue("oid"))
	if _, refused := s.stored(r, access.Write); err != nil || refused != nil {
		return cmp.Or(refused, err)
	}
	return s.keepLarge(r.Context(), r.Body, r.ContentLength, mirror.UploadName(r.PathValue("workspace"), id), id)
}

func (s *Server) lfsVerify(w http.ResponseWriter, r *http.Request) error {
	var object lfsObject
	if err := decode(r, 1<<10, &object); err != nil {
		return err
	}
	id, err := parseOID(object.OID)
	if err != nil {
		return err
	}
	return s.withLarge(r, access.Write, func(repo mirror.Repo, log *wslog.Log) error {
		_, err := repo.FindLarge(r.Context(), log, id, object.Size)
		if staged := (wire.ID{}); errors.Is(err, mirror.ErrNoObject) && staged.UnmarshalText([]byte(r.URL.Query().Get("staged"))) == nil {
			err = s.promote(r, stagingName(log.Workspace, staged), mirror.UploadName(log.Workspace, id), id, object.Size)
		}
		if err == nil {
			writeLFS(w, lfsObject{OID: object.OID, Size: object.Size})
		}
		return err
	})
}

// promote gives a staged upload its name, if it has the right bytes. They are hashed on
// their way there, since the link that wrote them may be able to replace them.
func (s *Server) promote(r *http.Request, staged, name string, id wire.Hash, size int64) error {
	ctx, bucket := r.Context(), s.fleet.Store.Engine().Remote
	content, err := bucket.Open(ctx, staged, store.Range{})
	if errors.Is(err, store.ErrNotFound) {
		return mirror.ErrNoObject
	} else if err != nil {
		return err
	}
	defer content.Close()
	if err = s.keepLarge(ctx, content, size, name, id); err == nil || errors.Is(err, errWrongContent) {
		_ = bucket.Delete(context.WithoutCancel(ctx), staged)
	}
	return err
}

// keepLarge stores an LFS object, if it has its id.
func (s *Server) keepLarge(ctx context.Context, content io.Reader, size int64, name string, id wire.Hash) error {
	sum := sha256.New()
	err := s.receive(ctx, io.TeeReader(content, sum), size, s.fleet.Store.Engine().Remote, name, func() error {
		if wire.Hash(sum.Sum(nil)) != id {
			return errWrongContent
		}
		return nil
	})
	if errors.Is(err, store.ErrExists) { // another upload of the same bytes was first
		return nil
	}
	return err
}
