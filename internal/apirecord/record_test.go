// Package apirecord holds the exported Go API to api.txt, one feature a line.
package apirecord

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/witan-fhe/witan/"
	record = "../../api.txt"
)

var update = flag.Bool("update", false, "add new features to api.txt")

func TestExportedAPIIsRecorded(t *testing.T) {
	text, err := os.ReadFile(record)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	current := exported(t)
	for _, line := range recorded {
		if !current[line] {
			t.Errorf("removed or changed, which breaks programs that use it: %s", line)
		}
	}
	lines := slices.Sorted(maps.Keys(current))
	if *update && !t.Failed() {
		if err := os.WriteFile(record, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range lines {
		if !slices.Contains(recorded, line) {
			t.Errorf("not recorded (if it is to be kept for good, run go test ./internal/apirecord -update): %s", line)
		}
	}
}

// exported reads the compiler's export data of every package that others can import.
func exported(t *testing.T) features {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", module+"...")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	files, public := map[string]string{}, []string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.SplitN(strings.TrimRight(line, "\r\n"), " ", 3)
		path, name, file := fields[0], fields[1], fields[2]
		files[path] = file
		if strings.HasPrefix(path, module) && name != "main" && file != "" && !isInternal(path) {
			public = append(public, path)
		}
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	found := features{}
	for _, path := range public {
		pkg, err := imports.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				found.addObject(strings.TrimPrefix(path, module)+"."+name, pkg.Scope().Lookup(name))
			}
		}
	}
	return found
}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

type features map[string]bool

func (f features) add(format string, args ...any) { f[fmt.Sprintf(format, args...)] = true }

func (f features) addObject(name string, object types.Object) {
	switch o := object.(type) {
	case *types.Const:
		f.add("%s const %s = %s", name, spell(o.Type()), o.Val().ExactString())
	case *types.Var:
		f.add("%s var %s", name, spell(o.Type()))
	case *types.Func:
		f.add("%s %s", name, spell(o.Type()))
	case *types.TypeName:
		f.addType(name, types.Unalias(o.Type()))
	}
}

// addType gives fields and methods a line each, since more may be added. An interface
// has one line, since a further method would break its implementations.
func (f features) addType(name string, t types.Type) {
	switch u := t.Underlying().(type) {
	case *types.Interface:
		var methods []string
		for m := range u.Methods() {
			methods = append(methods, m.Name()+strings.TrimPrefix(spell(m.Type()), "func"))
		}
		f.add("%s interface { %s }", name, strings.Join(methods, "; "))
		return
	case *types.Struct:
		f.add("%s struct", name)
		for field := range u.Fields() {
			if field.Exported() {
				f.add("%s.%s field %s", name, field.Name(), spell(field.Type()))
			}
		}
	default:
		f.add("%s type %s", name, spell(u))
	}
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if m.Obj().Exported() {
			f.add("%s.%s method %s", name, m.Obj().Name(), spell(m.Obj().Type()))
		}
	}
}

// spell prints a type without parameter names, which callers do not depend on.
func spell(t types.Type) string {
	if s, ok := t.(*types.Signature); ok && s.TypeParams() == nil {
		t = types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var vars []*types.Var
	for v := range tuple.Variables() {
		vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(vars...)
}
