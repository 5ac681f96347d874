package sealed

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	secretPrefix = "AGE-SECRET-KEY-"
	// hybridPrefix starts a post-quantum public key. age does not mix those with others.
	hybridPrefix = "age1pq1"
	maxKeyFile   = 1 << 20
	makeOne      = "make one with `cairn key generate FILE`"
)

// Identities are the secret keys of a user's key file. They are safe for concurrent use.
type Identities struct {
	path string

	mu         sync.Mutex
	secrets    []age.Identity
	recipients []string // of secrets
	joined     []age.Identity
}

// ReadIdentities reads a key file. No error repeats any of its content.
func ReadIdentities(path string) (*Identities, error) {
	text, err := readKeyFile(path)
	ids := &Identities{path: path}
	if err == nil {
		err = ids.parse(text)
	}
	if err != nil {
		return nil, keyErrorf("the key file %s %v", path, err)
	}
	return ids, nil
}

func readKeyFile(path string) (string, error) {
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxKeyFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", errors.New("does not exist; correct --key-file or CAIRN_KEY_FILE")
	} else if failed, is := errors.AsType[*fs.PathError](err); is {
		return "", fmt.Errorf("cannot be read: %w; correct --key-file or CAIRN_KEY_FILE", failed.Err)
	}
	// PowerShell's > writes UTF-16, and files that were joined have several byte-order marks.
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return strings.ReplaceAll(string(data), "\ufeff", ""), err
}

// mistakes are the files that get taken for a key file, by how they start.
var mistakes = []struct{ start, complaint string }{
	{"age-encryption.org/", "is protected by a passphrase, which Cairn cannot ask for; unlock it with `age -d -o PLAIN FILE`"},
	{"-----BEGIN AGE", "is protected by a passphrase, which Cairn cannot ask for; unlock it with `age -d -o PLAIN FILE`"},
	{"-----BEGIN", "is an SSH, PGP or TLS key, and Cairn takes only age keys; " + makeOne},
	{"ssh-", "is a public SSH key, and Cairn takes only age keys; " + makeOne},
	{"AGE-PLUGIN-", "needs an age plugin, and Cairn runs none; " + makeOne},
	{"age1", "holds only a public key; name the file with the secret key, whose line starts with " + secretPrefix},
}

func (ids *Identities) parse(text string) error {
	complaint := "holds no key; " + makeOne
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.Trim(strings.TrimSpace(line), `"'`)
		mistake := slices.IndexFunc(mistakes, func(m struct{ start, complaint string }) bool { return strings.HasPrefix(line, m.start) })
		switch secret := strings.ToUpper(line); {
		case line == "", strings.HasPrefix(secret, "PUBLIC KEY:"): // age-keygen says that on standard error
		case strings.HasPrefix(secret, secretPrefix):
			if err := ids.add(secret); err != nil {
				return fmt.Errorf("has a key on line %d that is cut short or mistyped; copy it again", i+1)
			}
		case mistake < 0:
			return fmt.Errorf("has something on line %d that is no comment and no age key, which starts with %s", i+1, secretPrefix)
		case strings.HasPrefix(line, "age1"): // beside its secret key it does no harm
			complaint = mistakes[mistake].complaint
		default:
			return errors.New(mistakes[mistake].complaint)
		}
	}
	if len(ids.secrets) == 0 {
		return errors.New(complaint)
	}
	return nil
}

func (ids *Identities) add(secret string) error {
	parsed, err := age.ParseIdentities(strings.NewReader(secret))
	if err != nil {
		return err
	}
	var recipient string
	switch identity := parsed[0].(type) {
	case *age.X25519Identity:
		recipient = identity.Recipient().String()
	case *age.HybridIdentity:
		recipient = identity.Recipient().String()
	}
	if !slices.Contains(ids.recipients, recipient) {
		ids.secrets, ids.recipients = append(ids.secrets, parsed[0]), append(ids.recipients, recipient)
	}
	return nil
}

// Recipients returns the public keys, in the file's order.
func (ids *Identities) Recipients() []string {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	return slices.Clone(ids.recipients)
}

// founders returns the public keys that a new workspace is encrypted to.
func (ids *Identities) founders() []string {
	all := ids.Recipients()
	hybrid := strings.HasPrefix(all[0], hybridPrefix)
	return slices.DeleteFunc(all, func(recipient string) bool { return strings.HasPrefix(recipient, hybridPrefix) != hybrid })
}

// Join has the keys of another file open workspaces too.
func (ids *Identities) Join(other *Identities) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	ids.joined = append(ids.joined, other.secrets...)
}

// decrypt opens an age file. If no key fits, it reads the key file again: a pod or a
// server then outlives a rotation whose new key was put in that file.
func (ids *Identities) decrypt(object []byte) ([]byte, error) {
	for again := true; ; again = false {
		ids.mu.Lock()
		secrets := slices.Concat(ids.secrets, ids.joined)
		ids.mu.Unlock()
		plain, err := age.Decrypt(bytes.NewReader(object), secrets...)
		if err == nil {
			return io.ReadAll(plain)
		}
		if !again || !ids.reread() {
			return nil, err
		}
	}
}

// reread replaces the keys with those that the file has now, unless it is a pipe or has none.
func (ids *Identities) reread() bool {
	if info, err := os.Stat(ids.path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	now, err := ReadIdentities(ids.path)
	if err != nil {
		return false
	}
	ids.mu.Lock()
	defer ids.mu.Unlock()
	ids.secrets, ids.recipients = now.secrets, now.recipients
	return true
}

// newClassic makes an X25519 key, which every version of age reads. As a data key it is safe from
// a quantum computer too, since its public key is never stored.
func newClassic() *age.X25519Identity {
	return must(age.GenerateX25519Identity()) //nolint:staticcheck // see above
}

// Generate returns the text of a new key file, as age-keygen writes it, and its public key.
func Generate(postQuantum bool) (text, recipient string) {
	classic := newClassic()
	secret, recipient := classic.String(), classic.Recipient().String()
	if postQuantum {
		hybrid := must(age.GenerateHybridIdentity())
		secret, recipient = hybrid.String(), hybrid.Recipient().String()
	}
	return fmt.Sprintf("# created: %s\n# public key: %s\n%s\n", time.Now().Format(time.RFC3339), recipient, secret), recipient
}

// CheckRecipient says why a text is no public key, if it is none. It does not repeat the text, which may be a secret.
func CheckRecipient(text string) error {
	_, err := parseRecipient(text)
	switch {
	case err == nil:
		return nil
	case strings.Contains(strings.ToUpper(text), secretPrefix):
		return errors.New("that is a secret key; give its public key, which `cairn key public FILE` prints")
	}
	return errors.New("that is no age public key, or it is mistyped; give one that starts with age1, as `cairn key public FILE` prints it")
}

func parseRecipient(text string) (age.Recipient, error) {
	if strings.HasPrefix(text, hybridPrefix) {
		return age.ParseHybridRecipient(text)
	}
	return age.ParseX25519Recipient(text) //nolint:staticcheck // most users have such keys
}
