package cairn

import (
	"errors"
	"strings"
	"testing"
)

func TestEachCloudsAddressHasOneSpelling(t *testing.T) {
	for _, scheme := range []string{"s3", "gs", "az"} {
		if got, err := canonicalStore(strings.ToUpper(scheme) + "://bucket/Prefix//"); err != nil || got != scheme+"://bucket/Prefix" || !isBucket(got) {
			t.Errorf("%s: got %q, %v", scheme, got, err)
		}
		for _, slip := range []string{":bucket", ":/bucket", "://bucket ", "x://bucket"} {
			if got, err := canonicalStore(scheme + slip); !errors.Is(err, ErrInvalid) {
				t.Errorf("%s: got %q, %v", scheme+slip, got, err)
			}
		}
		if got, err := canonicalStore(scheme); err != nil || isBucket(got) {
			t.Errorf("the directory %s: got %q, %v", scheme, got, err)
		}
	}
}
