package httpstore

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Token returns the token that the client sends.
func (c *Client) Token() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.token
}

// KeepRenewals makes the client keep its renewed token in a directory, and take up the
// one that is there. So a pod that restarts with its first token's setting goes on.
func (c *Client) KeepRenewals(dir string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tokenFile = filepath.Join(dir, fmt.Sprintf("%x", sha256.Sum256([]byte(c.address+" "+c.token))))
	if renewed, err := os.ReadFile(c.tokenFile); err == nil && !expiry(string(renewed)).Before(expiry(c.token)) && len(renewed) > 0 {
		c.token = string(renewed)
	}
}

// times reads a token's own word for when it was made and when it ends.
func times(token string) (issued, expires time.Time) {
	var claims struct{ Iat, Exp int64 }
	if parts := strings.Split(token, "."); len(parts) == 3 {
		text, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(text, &claims) // the server says what is wrong with it
	}
	return time.Unix(claims.Iat, 0), time.Unix(claims.Exp, 0)
}

func expiry(token string) time.Time {
	_, expires := times(token)
	return expires
}

// RenewAt returns when the token is to be renewed: a third of the way through its life.
func (c *Client) RenewAt() time.Time {
	issued, expires := times(c.Token())
	return issued.Add(expires.Sub(issued) / 3)
}

// Renew trades the token for one with a fresh life.
func (c *Client) Renew(ctx context.Context) error {
	var renewed struct{ Token string }
	if err := c.Call(ctx, http.MethodPost, "/api/tokens/renew", nil, nil, &renewed); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.token = renewed.Token; c.tokenFile == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(c.tokenFile), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(c.tokenFile+".new", []byte(c.token), 0o600); err != nil {
		return err
	}
	return os.Rename(c.tokenFile+".new", c.tokenFile)
}
