package azstore

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// The variables are those of the Azure CLI.
const (
	connectionVariable = "AZURE_STORAGE_CONNECTION_STRING"
	accountVariable    = "AZURE_STORAGE_ACCOUNT"
	keyVariable        = "AZURE_STORAGE_KEY"
	sasVariable        = "AZURE_STORAGE_SAS_TOKEN"
	endpointVariable   = "AZURE_STORAGE_SERVICE_ENDPOINT"
)

// account is a storage account and the way into it: a key, else a SAS, else an identity.
type account struct {
	name, endpoint string
	key            []byte
	sas            url.Values
}

// settings are an account as the user wrote it.
type settings struct{ name, endpoint, key, sas, protocol, suffix string }

// readAccount repeats no value in its errors, as any of them may be a secret in the wrong place.
func readAccount() (account, error) {
	given, source := settings{
		name: os.Getenv(accountVariable), endpoint: os.Getenv(endpointVariable), key: os.Getenv(keyVariable), sas: os.Getenv(sasVariable),
	}, "the AZURE_STORAGE_* variables"
	if text := strings.TrimSpace(os.Getenv(connectionVariable)); text != "" {
		given, source = parseConnection(text), connectionVariable
	} else if given.name == "" && given.endpoint == "" {
		return account{}, fmt.Errorf("no storage account is named; set %s or %s", accountVariable, connectionVariable)
	}
	found, err := given.account()
	if err != nil {
		return account{}, fmt.Errorf("%w; check %s", err, source)
	}
	return found, nil
}

func parseConnection(text string) settings {
	fields := map[string]string{}
	for field := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(field, "=")
		fields[strings.ToLower(strings.TrimSpace(name))] = value
	}
	return settings{
		name: fields["accountname"], endpoint: fields["blobendpoint"], key: fields["accountkey"], sas: fields["sharedaccesssignature"],
		protocol: fields["defaultendpointsprotocol"], suffix: fields["endpointsuffix"],
	}
}

func (given settings) account() (a account, err error) {
	// A secret that comes from a file often ends in a newline.
	a.name, a.endpoint = strings.TrimSpace(given.name), strings.TrimRight(strings.TrimSpace(given.endpoint), "/")
	key, sas := strings.TrimSpace(given.key), strings.TrimPrefix(strings.TrimSpace(given.sas), "?")
	switch {
	case a.name == "" && a.endpoint == "":
		return a, errors.New("there is neither an AccountName nor a BlobEndpoint")
	case a.name != "" && !regexp.MustCompile(`^[a-z0-9]{3,24}$`).MatchString(a.name):
		return a, errors.New("an account's name is 3 to 24 lower-case letters and digits")
	case a.name == "" && key != "":
		return a, errors.New("a key needs the account's name too")
	case a.endpoint == "":
		a.endpoint = cmp.Or(given.protocol, "https") + "://" + a.name + ".blob." + cmp.Or(given.suffix, "core.windows.net")
	}
	switch {
	case !bucket.IsEndpoint(a.endpoint):
		err = errors.New("the endpoint is not a URL like https://account.blob.core.windows.net")
	case key != "":
		if a.key, err = base64.StdEncoding.DecodeString(key); err != nil {
			err = errors.New("the account key is not base64")
		}
	case sas != "":
		// A "+" that nobody escaped is part of the signature, and no space.
		if a.sas, err = url.ParseQuery(strings.ReplaceAll(sas, "+", "%2B")); err != nil || !a.sas.Has("sig") || !a.sas.Has("sv") {
			err = errors.New("the SAS token is not of the form sv=…&sig=…")
		}
	case !strings.HasPrefix(a.endpoint, "https://"):
		err = errors.New("an endpoint without https takes a key or a SAS token, not an identity")
	}
	return a, err
}
