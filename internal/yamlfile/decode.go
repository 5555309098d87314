package yamlfile

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/witan-fhe/witan/internal/suggest"
)

// Unmarshaler is implemented by types that decode themselves.
type Unmarshaler interface {
	DecodeYAML(n Node) error
}

// Decode stores n in the value that v points to, and leaves alone what the
// file omits or leaves empty.
//
// Struct fields are those with a `yaml:"name"` tag or `yaml:",inline"`; the tag
// `required:"true"` demands a value. A field is a string, bool, integer, float,
// time.Duration, Node, Unmarshaler, encoding.TextUnmarshaler, or a pointer,
// slice, array, string-keyed map or struct of those. Strings keep the text as
// written (no and 007 stay so), numbers are decimal, and one value may stand for
// a list of one.
func (n Node) Decode(v any) error {
	if n.node == nil {
		return nil
	}
	return n.decode(reflect.ValueOf(v).Elem(), "")
}

func (n Node) decode(v reflect.Value, key string) error {
	switch target := v.Addr().Interface().(type) {
	case *Node:
		*target = n
		return nil
	case Unmarshaler:
		return target.DecodeYAML(n)
	case *time.Duration:
		d, err := time.ParseDuration(strings.ReplaceAll(n.node.Value, " ", ""))
		if err != nil {
			return n.expected(key, "a time with its unit, such as 30s, 10m or 2h")
		}
		*target = d
		return nil
	case encoding.TextUnmarshaler:
		if n.node.Kind != yaml.ScalarNode {
			return n.expected(key, "one value")
		}
		if err := target.UnmarshalText([]byte(strings.TrimSpace(n.node.Value))); err != nil {
			return n.Errorf("%s: %v", key, err)
		}
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return n.decode(v.Elem(), key)
	case reflect.Struct:
		return n.decodeStruct(v)
	case reflect.Map:
		return n.decodeMap(v)
	case reflect.Slice, reflect.Array:
		return n.decodeList(v, key)
	default:
		return n.decodeScalar(v, key)
	}
}

func (n Node) expected(key, what string) error {
	if key != "" {
		key += ": "
	}
	return n.Errorf("%sexpected %s, found %s", key, what, n.describe())
}

func (n Node) decodeScalar(v reflect.Value, key string) error {
	text := strings.TrimSpace(n.node.Value)
	switch {
	case v.Kind() == reflect.String:
		if n.node.Kind != yaml.ScalarNode {
			return n.expected(key, "text (quote it if it holds a colon or brackets)")
		}
		v.SetString(n.node.Value)
	case v.Kind() == reflect.Bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			v.SetBool(true)
		case "false", "no", "off":
			v.SetBool(false)
		default:
			return n.expected(key, "true or false")
		}
	case v.CanInt():
		i, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, v.Type().Bits())
		if err != nil {
			return n.expected(key, "a whole number")
		}
		v.SetInt(i)
	case v.CanUint():
		u, err := strconv.ParseUint(strings.TrimSuffix(text, ".0"), 10, v.Type().Bits())
		if err != nil {
			return n.expected(key, "a whole number that is not negative")
		}
		v.SetUint(u)
	case v.CanFloat():
		f, err := strconv.ParseFloat(text, v.Type().Bits())
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			return n.expected(key, "a number such as 2.5")
		}
		v.SetFloat(f)
	default:
		panic(fmt.Sprintf("yamlfile: cannot decode into %s", v.Type()))
	}
	return nil
}

func (n Node) decodeList(v reflect.Value, key string) error {
	items := n.node.Content
	switch n.node.Kind {
	case yaml.ScalarNode:
		items = []*yaml.Node{n.node}
	case yaml.MappingNode:
		return n.expected(key, "a list")
	default:
	}
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	} else if v.Len() != len(items) {
		return n.Errorf("%s: expected a list of %d values, found %d", key, v.Len(), len(items))
	}
	for i, item := range items {
		child := n.child(item)
		if isNull(child.node) {
			return child.Errorf("%s: entry %d is empty", key, i+1)
		}
		if err := child.decode(v.Index(i), key); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) decodeMap(v reflect.Value) error {
	entries, err := n.entries()
	if err != nil {
		return err
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(entries)))
	for _, e := range entries {
		value := reflect.New(v.Type().Elem()).Elem()
		if err := e.value.decode(value, e.name); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(e.name).Convert(v.Type().Key()), value)
	}
	return nil
}

type field struct {
	name     string
	value    reflect.Value
	required bool
}

func fieldsOf(v reflect.Value) []field {
	var fields []field
	for i := range v.NumField() {
		tag := v.Type().Field(i).Tag
		switch name, options, _ := strings.Cut(tag.Get("yaml"), ","); {
		case options == "inline":
			fields = append(fields, fieldsOf(v.Field(i))...)
		case name != "" && name != "-":
			fields = append(fields, field{name, v.Field(i), tag.Get("required") == "true"})
		}
	}
	return fields
}

func (n Node) decodeStruct(v reflect.Value) error {
	entries, err := n.entries()
	if err != nil {
		return err
	}
	fields := fieldsOf(v)
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	for _, e := range entries {
		i := slices.Index(names, e.name)
		if i < 0 {
			return e.key.Errorf("unknown key %.60q%s", e.name, suggest.Hint(e.name, names))
		}
		if isNull(e.value.node) {
			continue
		}
		if err := e.value.decode(fields[i].value, e.name); err != nil {
			return err
		}
	}
	for _, f := range fields {
		if f.required && !n.Has(f.name) {
			return n.Errorf("the key %q is missing or has no value", f.name)
		}
	}
	return nil
}
