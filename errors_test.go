package cairn

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
)

func TestEveryExplainedErrorHasAFormInJSON(t *testing.T) {
	t.Parallel()
	bad := failf(ErrInvalid, "bad")
	for _, err := range []error{bad, errors.Join(nil, bad), fmt.Errorf("%w", bad)} {
		explain(&err)
		if text, _ := json.Marshal(err); string(text) != `{"code":"`+string(ErrInvalid)+`","message":"bad"}` {
			t.Errorf("got %s", text)
		}
	}
}
