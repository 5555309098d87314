package yamlfile

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Path returns n's text as a path, taking a relative one from the folder of n's file.
func (n Node) Path() string {
	if filepath.IsAbs(n.node.Value) {
		return n.node.Value
	}
	return filepath.Join(filepath.Dir(n.file), n.node.Value)
}

// ReadText returns the text of the file that n names, as UTF-8 with plain line
// ends, so that it does not depend on the system that saved it.
func (n Node) ReadText(maxBytes int64) (string, error) {
	info, err := os.Stat(n.Path())
	if err != nil {
		return "", n.Errorf("%v", err)
	}
	if !info.Mode().IsRegular() || info.Size() > maxBytes {
		return "", n.Errorf("%s must be a regular file of at most %d KiB", n.Path(), maxBytes>>10)
	}
	data, err := os.ReadFile(n.Path())
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	}
	if err != nil {
		return "", n.Errorf("%v", err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), nil
}
