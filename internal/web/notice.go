package web

import (
	"encoding/base64"
	"encoding/json"
	"time"
)

const noticeCookie = "notice"

// notice tells how an action went, once, on the page that follows it.
type notice struct {
	At       place
	Text     string
	Warnings []string
	// Undo is the checkpoint to revert in order to undo it, and WithState is set if it changed state too.
	Undo      uint64
	WithState bool
}

func (v *visit) redirectWith(to string, n notice) error {
	const roomInCookie = 2800
	text, _ := json.Marshal(n) // these are plain values
	for ; len(text) > roomInCookie && len(n.Warnings) > 0; text, _ = json.Marshal(n) {
		n.Warnings = n.Warnings[:len(n.Warnings)-1]
	}
	v.setCookie(noticeCookie, base64.RawURLEncoding.EncodeToString(text), time.Minute)
	return v.redirect(to)
}

// takeNotice leaves the notice alone if the script is only fetching part of a page.
func (v *visit) takeNotice() (n *notice) {
	text, _ := base64.RawURLEncoding.DecodeString(v.cookie(v.cookieName(noticeCookie)))
	if v.r.Header.Get("X-Requested-With") != "" || json.Unmarshal(text, &n) != nil || n == nil || n.At != v.at {
		return nil
	}
	v.setCookie(noticeCookie, "", -time.Second)
	return n
}
