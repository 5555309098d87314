// Package opaque lets this module's packages share the inside of a public type
// without exporting it. A public struct embeds a Box under an unexported alias.
package opaque

// Box holds a value that only Of reaches.
type Box[T any] struct{ inside T } //nolint:unused // the linter cannot follow a generic interface

func (b *Box[T]) open() *T { return &b.inside } //nolint:unused // as above

// Of returns the value in the Box that x embeds.
func Of[T any](x interface{ open() *T }) *T { return x.open() }
