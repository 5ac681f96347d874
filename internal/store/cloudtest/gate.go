package cloudtest

import (
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// Subject is the token that the gate's exchange takes from a workload.
	Subject = "a workload's own token"
	// Impersonation is the path at which a workload gets the service account's token.
	Impersonation = iam + ":generateAccessToken"

	iam   = "/v1/projects/-/serviceAccounts/" + Email
	token = "an-access-token"
)

// gate adds what fake-gcs-server lacks, as Google documents it: tokens, signatures, and the XML API's answers to links.
type gate struct {
	key       *rsa.PrivateKey
	json, xml *httputil.ReverseProxy
}

func newGate(key *rsa.PrivateKey, emulator string) http.Handler {
	g := &gate{key, proxyTo(emulator), proxyTo(emulator)}
	g.xml.ModifyResponse = answerInXML
	return g
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/token":
		g.issue(w, r)
	case r.URL.Query().Has("X-Goog-Signature"):
		g.follow(w, r)
	case r.Header.Get("Authorization") != "Bearer "+token:
		Refuse(w, http.StatusUnauthorized, "authError", "Invalid Credentials")
	case r.URL.Path == Impersonation:
		answer(w, http.StatusOK, map[string]any{"accessToken": token, "expireTime": time.Now().Add(time.Hour)})
	case r.URL.Path == iam+":signBlob":
		var asked struct{ Payload []byte }
		_ = json.NewDecoder(r.Body).Decode(&asked) // the signature is then of no use
		sum := sha256.Sum256(asked.Payload)
		signature, _ := rsa.SignPKCS1v15(nil, g.key, crypto.SHA256, sum[:])
		answer(w, http.StatusOK, map[string]any{"signedBlob": signature})
	default:
		g.json.ServeHTTP(w, r)
	}
}

func (g *gate) issue(w http.ResponseWriter, r *http.Request) {
	_, err := jwt.Parse(r.FormValue("assertion"), func(*jwt.Token) (any, error) { return &g.key.PublicKey, nil }, jwt.WithIssuer(Email))
	if err != nil && r.FormValue("subject_token") != Subject {
		answer(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant"})
		return
	}
	answer(w, http.StatusOK, map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": 3600})
}

// follow turns a signed request into its like in the JSON API.
func (g *gate) follow(w http.ResponseWriter, r *http.Request) {
	if !g.isSigned(r) {
		http.Error(w, "<Error><Code>SignatureDoesNotMatch</Code></Error>", http.StatusForbidden)
		return
	}
	bucket, name, _ := strings.Cut(r.URL.Path[1:], "/")
	like := "/download/storage/v1/b/" + bucket + "/o/" + url.PathEscape(name)
	if r.Method == http.MethodPut {
		query := url.Values{"uploadType": {"media"}, "name": {name}, "ifGenerationMatch": {r.Header.Get("x-goog-if-generation-match")}}
		r.Method, like = http.MethodPost, "/upload/storage/v1/b/"+bucket+"/o?"+query.Encode()
	}
	r.URL, _ = url.Parse(like)
	g.xml.ServeHTTP(w, r)
}

func (g *gate) isSigned(r *http.Request) bool {
	query := r.URL.Query()
	signature, _ := hex.DecodeString(query.Get("X-Goog-Signature"))
	query.Del("X-Goog-Signature")
	host, _, _ := strings.Cut(r.Host, ":")
	r.Header.Set("Host", host)
	request := r.Method + "\n" + r.URL.EscapedPath() + "\n" + query.Encode() + "\n"
	for name := range strings.SplitSeq(query.Get("X-Goog-SignedHeaders"), ";") {
		request += name + ":" + r.Header.Get(name) + "\n"
	}
	request += "\n" + query.Get("X-Goog-SignedHeaders") + "\nUNSIGNED-PAYLOAD"
	email, scope, _ := strings.Cut(query.Get("X-Goog-Credential"), "/")
	sum := sha256.Sum256(fmt.Appendf(nil, "GOOG4-RSA-SHA256\n%s\n%s\n%x", query.Get("X-Goog-Date"), scope, sha256.Sum256([]byte(request))))
	return email == Email && rsa.VerifyPKCS1v15(&g.key.PublicKey, crypto.SHA256, sum[:], signature) == nil
}

func answerInXML(reply *http.Response) error {
	if code := map[int]string{http.StatusNotFound: "NoSuchKey", http.StatusPreconditionFailed: "PreconditionFailed"}[reply.StatusCode]; code != "" {
		_ = reply.Body.Close()
		reply.Header, reply.Body = http.Header{}, io.NopCloser(strings.NewReader("<?xml version='1.0' encoding='UTF-8'?><Error><Code>"+code+"</Code></Error>"))
	} else if reply.StatusCode == http.StatusOK {
		reply.Header.Set("ETag", `"1"`)
	}
	return nil
}

// Refuse answers as the JSON API does.
func Refuse(w http.ResponseWriter, status int, reason, message string) {
	answer(w, status, map[string]any{"error": map[string]any{"code": status, "message": message, "errors": []any{map[string]any{"reason": reason}}}})
}

func answer(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}
