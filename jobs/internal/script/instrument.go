package script

import (
	"errors"
	"reflect"

	"go.starlark.net/syntax"
)

// Starlark's step limit does not bound memory, and its comparisons must return a
// truth value. So before a script is compiled, every operation that can build a
// large value, or meet a secret one, becomes a call of one of these functions.
// No script can spell their names.
const (
	hookOperate = "$operate"
	hookMethod  = "$method"
	hookCharge  = "$charge"
)

// maxNesting is far beyond any expression that a person writes.
const maxNesting = 2000

type instrumenter struct {
	depth int
	err   error
}

func instrument(file *syntax.File) error {
	var in instrumenter
	in.children(reflect.ValueOf(file.Stmts))
	return in.err
}

func (in *instrumenter) refuse(n syntax.Node, why string) {
	if in.err == nil {
		in.err = &Error{syntax.Start(n), errors.New(why)}
	}
}

// children replaces every node under v, a slice or a struct, by its rewritten form.
func (in *instrumenter) children(v reflect.Value) {
	visit := func(child reflect.Value) {
		if !child.CanSet() || in.err != nil {
			return
		}
		if n, ok := reflect.TypeAssert[syntax.Node](child); ok && !child.IsNil() {
			child.Set(reflect.ValueOf(in.rewrite(n)))
		} else if child.Kind() == reflect.Slice {
			in.children(child)
		}
	}
	if v.Kind() == reflect.Slice {
		for i := range v.Len() {
			visit(v.Index(i))
		}
		return
	}
	for i := range v.NumField() {
		if name := v.Type().Field(i).Name; name == "LHS" || name == "Vars" {
			target, _ := reflect.TypeAssert[syntax.Expr](v.Field(i))
			in.target(target)
		} else {
			visit(v.Field(i))
		}
	}
}

// target rewrites what is evaluated within the left side of an assignment.
func (in *instrumenter) target(e syntax.Expr) {
	var parts []syntax.Expr
	switch e := e.(type) {
	case *syntax.ParenExpr:
		parts = []syntax.Expr{e.X}
	case *syntax.TupleExpr:
		parts = e.List
	case *syntax.ListExpr:
		parts = e.List
	default:
		in.children(reflect.ValueOf(e).Elem())
	}
	for _, part := range parts {
		in.target(part)
	}
}

func (in *instrumenter) rewrite(n syntax.Node) syntax.Node {
	if in.depth++; in.depth > maxNesting {
		in.refuse(n, "this is nested too deeply")
	}
	in.children(reflect.ValueOf(n).Elem())
	in.depth--
	switch n := n.(type) {
	case *syntax.LoadStmt:
		in.refuse(n, "a script cannot load other files")
	case *syntax.UnaryExpr:
		if n.Op == syntax.STAR || n.Op == syntax.STARSTAR {
			in.refuse(n, "a script cannot use *args or **kwargs")
		} else if n.Op != syntax.NOT {
			return call(hookCharge, n.OpPos, n)
		}
	case *syntax.BinaryExpr:
		if n.Op != syntax.AND && n.Op != syntax.OR && n.Op != syntax.EQ { // the last names an argument
			return call(hookOperate, n.OpPos, literal(n.Op, n.OpPos), n.X, n.Y)
		}
	case *syntax.AssignStmt:
		if n.Op != syntax.EQ {
			in.repeatable(n.LHS)
			n.Op, n.RHS = syntax.EQ, call(hookOperate, n.OpPos, literal(n.Op, n.OpPos), n.LHS, n.RHS)
		}
	case *syntax.DotExpr:
		return call(hookMethod, n.Dot, n.X, &syntax.Literal{Token: syntax.STRING, TokenPos: n.NamePos, Value: n.Name.Name})
	case *syntax.SliceExpr:
		return call(hookCharge, n.Lbrack, n)
	case *syntax.TupleExpr:
		return call(hookCharge, syntax.Start(n), n)
	}
	return n
}

// repeatable checks the left side of an operator like +=, which is evaluated twice.
func (in *instrumenter) repeatable(e syntax.Expr) {
	syntax.Walk(e, func(n syntax.Node) bool {
		switch n := n.(type) {
		case nil, *syntax.Ident, *syntax.Literal, *syntax.IndexExpr, *syntax.ParenExpr, *syntax.UnaryExpr:
			return true
		case *syntax.CallExpr:
			if name, ok := n.Fn.(*syntax.Ident); ok && (name.Name == hookOperate || name.Name == hookCharge || name.Name == "len") {
				return true
			}
		}
		in.refuse(e, "the left side of this operator must be a name, or an element with a simple index")
		return false
	})
}

func call(hook string, at syntax.Position, args ...syntax.Expr) syntax.Expr {
	return &syntax.CallExpr{Fn: &syntax.Ident{NamePos: at, Name: hook}, Lparen: at, Args: args, Rparen: at}
}

func literal(op syntax.Token, at syntax.Position) syntax.Expr {
	return &syntax.Literal{Token: syntax.INT, TokenPos: at, Value: int64(op)}
}
