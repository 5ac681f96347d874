package sealed

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"filippo.io/age"

	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
)

func readText(t *testing.T, text string) (*Identities, error) {
	path := filepath.Join(t.TempDir(), "key.txt")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return ReadIdentities(path)
}

func TestKeyFilesAsUsersSaveThem(t *testing.T) {
	t.Parallel()
	identity := newClassic()
	secret, public := identity.String(), identity.Recipient().String()
	keygen := "# created: 2026-01-02T03:04:05Z\n# public key: " + public + "\n" + secret + "\n"
	wide := func(order binary.ByteOrder) string {
		return string(must(binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+keygen)))))
	}
	for _, text := range []string{
		keygen, secret, "\ufeff" + keygen, "\ufeff" + secret, strings.ReplaceAll(keygen, "\n", "\r\n"), strings.ReplaceAll(keygen, "\n", "\r"),
		wide(binary.LittleEndian), wide(binary.BigEndian), "\n\n\t " + secret + " \u00a0# laptop\n\n", `"` + secret + `"`, strings.ToLower(secret),
		"Public key: " + public + "\n" + keygen, public + "\n" + secret, keygen + "\ufeff" + keygen, "# caf\xe9\n" + secret,
	} {
		if ids, err := readText(t, text); err != nil || !slices.Equal(ids.Recipients(), []string{public}) {
			t.Errorf("%q: %v", text, err)
		}
	}
	for text, words := range map[string]string{
		"": "holds no key", "# public key: " + public: "holds no key", public: "only a public key",
		secret[:60]: "line 1 that is cut short", "# x\r\n" + secret + "Q": "line 2 that is cut short", secret[:40] + "\n" + secret[40:]: "cut short",
		"KEY=" + secret: "no comment and no age key", "\x00\x01\x02": "no comment and no age key",
		"age-encryption.org/v1\n-> scrypt": "passphrase", "-----BEGIN AGE ENCRYPTED FILE-----\nYWdl": "passphrase",
		"-----BEGIN OPENSSH PRIVATE KEY-----\nb3Bl": "SSH", "ssh-ed25519 AAAAC3 ada@laptop": "public SSH key", "AGE-PLUGIN-YUBIKEY-1ABC": "plugin",
	} {
		_, err := readText(t, text)
		if wantKeyError(t, err, words); strings.Contains(err.Error(), secret[20:40]) {
			t.Errorf("%v shows the secret", err)
		}
	}
	_, err := ReadIdentities(t.TempDir())
	wantKeyError(t, err, "is a directory")
	_, err = ReadIdentities(filepath.Join(t.TempDir(), "none"))
	wantKeyError(t, err, "does not exist")
}

func TestEachKeyOfAFileOpensWhatItFounds(t *testing.T) {
	t.Parallel()
	classic, other, hybrid := newClassic().String(), newClassic().String(), must(age.GenerateHybridIdentity()).String()
	for founders, reader := range map[string]string{classic + "\n" + hybrid + "\n" + other: other, hybrid + "\n" + classic: hybrid} {
		raw := dirstore.New(t.TempDir())
		check(t, with(must(readText(t, founders)), raw).Create(t.Context(), entry, []byte("x")))
		get(t, with(must(readText(t, reader)), raw), entry)
	}
}
