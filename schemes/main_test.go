package schemes_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/witan-fhe/witan/internal/testpreset"
)

func TestMain(m *testing.M) {
	testpreset.Install(9)
	os.Exit(m.Run())
}

// second drops a result, to keep its error.
func second[T any](_ T, err error) error { return err }

// refused checks that err is of the kind, if one is given, and has the words.
func refused(t *testing.T, err, kind error, words string) {
	t.Helper()
	if err == nil || (kind != nil && !errors.Is(err, kind)) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %v with %q", err, kind, words)
	}
}
