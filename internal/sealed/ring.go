package sealed

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	ringTitle     = "# cairn keys "
	ringVersion   = "1"
	recipientLine = "# recipient "
	// maxRing holds over ten thousand rotations.
	maxRing = 1 << 20
	// plainClaim is the first key object of a workspace that is not encrypted. No age file is as short.
	plainClaim = "not encrypted\n"
)

// dataKey seals objects. Its secret is an age identity, so that stock age opens archives with it.
type dataKey struct {
	secret string
	id     [keyIDSize]byte
}

func dataKeyOf(secret string) dataKey {
	key := dataKey{secret: secret}
	copy(key.id[:], key.derive(nil, "id"))
	return key
}

func (d dataKey) derive(salt []byte, purpose string) []byte {
	return must(hkdf.Key(sha256.New, []byte(d.secret), salt, "cairn "+purpose, 32))
}

// must is for calls that fail only for other sizes than the fixed ones here, or with no source of randomness.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// ring is the content of a key object. Once that is stored, it never changes.
type ring struct {
	keys       []dataKey // oldest first; the last seals
	recipients []string

	number uint64
	object []byte
}

func (r *ring) current() dataKey { return r.keys[len(r.keys)-1] }

// withNewKey returns what is to follow r, with a new data key.
func (r *ring) withNewKey(recipients []string) *ring {
	return &ring{keys: append(slices.Clip(r.keys), dataKeyOf(newClassic().String())), recipients: recipients}
}

// covers reports whether r has every key of another ring.
func (r *ring) covers(other *ring) bool {
	return !slices.ContainsFunc(other.keys, func(key dataKey) bool { return !slices.Contains(r.keys, key) })
}

// encrypt makes the ring's object.
func (r *ring) encrypt() (err error) {
	text, to := ringTitle+ringVersion+"\n", make([]age.Recipient, len(r.recipients))
	for i, recipient := range r.recipients {
		if to[i], err = parseRecipient(recipient); err != nil {
			return err
		}
		text += recipientLine + recipient + "\n"
	}
	var object bytes.Buffer
	out, err := age.Encrypt(&object, to...)
	if err != nil {
		return keyErrorf("these keys cannot share a workspace: %v", err)
	}
	_, _ = out.Write([]byte(text)) // a buffer takes all
	for _, key := range r.keys {
		_, _ = fmt.Fprintln(out, key.secret)
	}
	err = out.Close()
	if r.object = object.Bytes(); len(r.object) > maxRing {
		return keyErrorf("the workspace's keys would take more than %d MiB; go on in a new workspace", maxRing>>20)
	}
	return err
}

// openRing decrypts a key object.
func (k keeper) openRing(number uint64, object []byte) (*ring, error) {
	if k.Identities == nil {
		return nil, k.errNoKey()
	}
	text, err := k.Identities.decrypt(object)
	if _, noMatch := errors.AsType[*age.NoIdentityMatchError](err); noMatch {
		return nil, k.errWrongKey()
	}
	lines := strings.Split(string(text), "\n")
	version, titled := strings.CutPrefix(lines[0], ringTitle)
	if titled && version != ringVersion {
		return nil, fmt.Errorf("the keys of workspace %s were %w", k.name, wire.ErrNewer)
	}
	r := &ring{number: number, object: object}
	for _, line := range lines {
		if recipient, is := strings.CutPrefix(line, recipientLine); is {
			r.recipients = append(r.recipients, recipient)
		} else if strings.HasPrefix(line, secretPrefix) {
			r.keys = append(r.keys, dataKeyOf(line))
		}
	}
	if err != nil || !titled || len(r.keys) == 0 || len(r.recipients) == 0 {
		return nil, corruptf("the newest object in %s is no key object", k.dir())
	}
	return r, nil
}
