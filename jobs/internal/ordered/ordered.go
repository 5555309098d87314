// Package ordered has a JSON object that keeps the order of its keys.
package ordered

import (
	"bytes"
	"encoding/json"
)

// Object is given as key, value, key, value.
type Object []any

// MarshalJSON leaves the characters of conditions, such as <, as they are.
func (o Object) MarshalJSON() ([]byte, error) {
	out := bytes.NewBufferString("{")
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for i, item := range o {
		if i > 0 {
			out.WriteByte(",:"[i%2])
		}
		if err := encoder.Encode(item); err != nil {
			return nil, err
		}
	}
	return append(out.Bytes(), '}'), nil
}
