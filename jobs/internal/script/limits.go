package script

import (
	"errors"
	"fmt"
	"slices"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// A value's size counts its elements and bytes, through all that it contains. No
// operation takes or makes a value over maxSize, and all of them together handle
// at most budget.
const (
	maxSize = 1 << 18
	budget  = 1 << 24
	// degreeCost is charged for each degree of a polynomial, which takes time to fit.
	degreeCost = 64
)

var errTooLarge = fmt.Errorf("a value has over %d elements or characters", maxSize)

// size returns v's size, or more than limit as soon as it knows that it is.
func size(v starlark.Value, limit int) int {
	switch v := v.(type) {
	case starlark.String, starlark.Bytes:
		return 1 + starlark.Len(v)
	case *secret: // only what it has beyond a column's length, and that at a discount
		return 1 + max(v.Len()-v.r.Rows(), 0)/16
	case starlark.Int:
		if _, small := v.Int64(); !small {
			return v.BigInt().BitLen()
		}
	case starlark.Iterable:
		total := 1
		dict, _ := v.(*starlark.Dict)
		for element := range starlark.Elements(v) {
			if total > limit {
				break
			}
			if total += size(element, limit-total); dict != nil && total <= limit {
				value, _, _ := dict.Get(element)
				total += size(value, limit-total)
			}
		}
		return total
	}
	return 1
}

// charge returns the size of the values.
func (r *run) charge(values ...starlark.Value) (int, error) {
	total := size(starlark.Tuple(values), maxSize)
	if r.spent += total; total > maxSize {
		return 0, errTooLarge
	}
	if r.spent > budget {
		return 0, errors.New("the script handles too many values")
	}
	return total, nil
}

func (r *run) charged(v starlark.Value, err error) (starlark.Value, error) {
	if err == nil {
		err = r.m.Err()
	}
	if err == nil {
		_, err = r.charge(v)
	}
	return v, err
}

var plus = starlark.MakeInt(int(syntax.PLUS))

type function func(args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error)

// guarded charges a function for its arguments and its result.
func (r *run) guarded(name string, f function) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		if _, err := r.charge(slices.Concat(args, slices.Concat(kwargs...))...); err != nil {
			return nil, err
		}
		return r.charged(f(args, kwargs))
	})
}

// stock calls one of Starlark's own functions.
func (r *run) stock(f starlark.Value) function {
	return func(args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		return starlark.Call(r.thread, f, args, kwargs)
	}
}

// methods are those that a script may call, and whether each reads all of its receiver.
var methods = map[string]bool{
	"append": false, "extend": false, "pop": false, "get": false, "setdefault": false, "update": false,
	"index": true, "insert": true, "items": true, "keys": true, "values": true,
	"format": true, "join": true, "lower": true, "upper": true, "split": true, "strip": true, "startswith": true, "endswith": true,
}

func (r *run) method(args starlark.Tuple) (starlark.Value, error) {
	receiver := args[0]
	name, _ := starlark.AsString(args[1])
	reads, allowed := methods[name]
	var method starlark.Value
	if owner, ok := receiver.(starlark.HasAttrs); ok && allowed {
		method, _ = owner.Attr(name)
	}
	if method == nil {
		return nil, fmt.Errorf("%s has no method %s in a script", receiver.Type(), name)
	}
	return r.guarded(name, func(args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		if reads {
			if err := r.chargeProduct(receiver, slices.Concat(args, slices.Concat(kwargs...))); err != nil {
				return nil, err
			}
		}
		return starlark.Call(r.thread, method, args, kwargs)
	}), nil
}

// chargeProduct refuses to fill in a text whose result could be far too long.
func (r *run) chargeProduct(text, filling starlark.Value) error {
	a, err := r.charge(text)
	if _, isText := text.(starlark.String); err == nil && isText && a > budget/size(filling, maxSize) {
		return errTooLarge
	}
	return err
}

// operate is a binary operator, or one like +=.
func (r *run) operate(args starlark.Tuple) (starlark.Value, error) {
	code, _ := starlark.AsInt32(args[0])
	op, x, y := syntax.Token(code), args[1], args[2]
	inPlace := op >= syntax.PLUS_EQ && op <= syntax.GTGT_EQ
	if inPlace {
		op += syntax.PLUS - syntax.PLUS_EQ
	}
	if list, ok := x.(*starlark.List); ok && inPlace && op == syntax.PLUS && !isSecret(y) {
		extend, _ := r.method(starlark.Tuple{list, starlark.String("extend")})
		_, err := starlark.Call(r.thread, extend, starlark.Tuple{y}, nil)
		return list, err
	}
	if _, err := r.charge(x, y); err != nil {
		return nil, err
	}
	if isSecret(x) || isSecret(y) {
		if _, text := x.(starlark.String); !text {
			return r.charged(r.operateOnSecret(op, x, y))
		}
	}
	switch op {
	case syntax.EQL, syntax.NEQ, syntax.LT, syntax.LE, syntax.GT, syntax.GE:
		holds, err := starlark.Compare(op, x, y)
		return starlark.Bool(holds), err
	case syntax.PERCENT:
		if err := r.chargeProduct(x, y); err != nil {
			return nil, err
		}
	case syntax.STAR:
		if repeatsTooOften(x, y) || repeatsTooOften(y, x) {
			return nil, errTooLarge
		}
	default:
	}
	return r.charged(starlark.Binary(op, x, y))
}

func repeatsTooOften(sequence, count starlark.Value) bool {
	times, ok := count.(starlark.Int)
	return ok && starlark.Len(sequence) > 0 && float64(times.Float())*float64(starlark.Len(sequence)) > maxSize
}
