package sealed

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"slices"

	"filippo.io/age"
	"golang.org/x/crypto/chacha20poly1305"
)

const (
	magic     = "CAIRNS\x01\x00"
	keyIDSize = 8
	saltSize  = 16

	// ageHeaderSize is that of an age file with one X25519 recipient.
	ageHeaderSize = 168
	ageNonceSize  = 16
)

var (
	// Each chunk of an object names its key and salt, so that a range takes one request.
	objectLayout = layout{prefix: int64(len(magic) + keyIDSize + saltSize)}
	// An archive is an age file.
	archiveLayout = layout{header: ageHeaderSize + ageNonceSize}
)

// IsSealed reports whether bytes are the start of a sealed object other than an archive.
func IsSealed(start []byte) bool { return bytes.HasPrefix(start, []byte(magic)) }

// newStream returns what seals one write of an object.
func (r *ring) newStream(o object) (*stream, error) {
	if o.isArchive() {
		return r.current().newArchive()
	}
	key, salt := r.current(), make([]byte, saltSize)
	_, _ = rand.Read(salt) // never fails
	return r.objectStream(o, slices.Concat([]byte(magic), key.id[:], salt)), nil
}

// objectStream returns the stream that a chunk's prefix names, or nil if the ring lacks its key.
func (r *ring) objectStream(o object, prefix []byte) *stream {
	id, salt := [keyIDSize]byte(prefix[len(magic):]), prefix[len(magic)+keyIDSize:]
	i := slices.IndexFunc(r.keys, func(key dataKey) bool { return key.id == id })
	if i < 0 {
		return nil
	}
	block := must(aes.NewCipher(r.keys[i].derive(salt, "object "+o.rest)))
	return &stream{aead: must(cipher.NewGCM(block)), prefix: bytes.Clone(prefix)}
}

// newArchive has age write the header. The chunks are sealed here, since age cannot
// write in parts or read a range without knowing the file's size.
func (d dataKey) newArchive() (*stream, error) {
	identity, err := age.ParseX25519Identity(d.secret)
	if err != nil {
		return nil, corruptf("a data key is malformed")
	}
	var header bytes.Buffer
	if _, err := age.Encrypt(&header, identity.Recipient()); err != nil {
		return nil, err
	}
	if s := d.archiveStream(header.Bytes()); s != nil {
		return s, nil
	}
	return nil, corruptf("age wrote a header of %d bytes, and not of %d", header.Len(), archiveLayout.header)
}

func (d dataKey) archiveStream(header []byte) *stream {
	identity, err := age.ParseX25519Identity(d.secret)
	if err != nil || int64(len(header)) != archiveLayout.header {
		return nil
	}
	fileKey, err := age.DecryptHeader(header[:ageHeaderSize], identity)
	if err != nil {
		return nil
	}
	key := must(hkdf.Key(sha256.New, fileKey, header[ageHeaderSize:], "payload", chacha20poly1305.KeySize))
	return &stream{aead: must(chacha20poly1305.New(key)), header: header}
}

// archiveStream returns the stream that follows an age header, or nil if the ring lacks its key.
func (r *ring) archiveStream(header []byte) *stream {
	for _, key := range slices.Backward(r.keys) {
		if s := key.archiveStream(header); s != nil {
			return s
		}
	}
	return nil
}
