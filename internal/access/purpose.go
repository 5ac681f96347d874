package access

import (
	"crypto/hmac"
	"crypto/sha256"
)

// For returns an authority of the same secrets whose tokens are good for one purpose, and no other.
func (a *Authority) For(purpose string) *Authority {
	derive := func(key []byte) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(purpose))
		return mac.Sum(nil)
	}
	other := &Authority{key: derive(a.key)}
	for _, key := range a.keys.Keys {
		other.keys.Keys = append(other.keys.Keys, derive(key.([]byte)))
	}
	return other
}
