// Package opaque lets this module's packages share the inside of a public type
// without exporting it. A public struct embeds a Box under an unexported alias.
package opaque

// Box holds a value that only Of reaches.
type Box[T any] struct{ inside T }

func (b *Box[T]) open() *T { return &b.inside }

// Of returns the value in the Box that x embeds.
func Of[T any](x interface{ open() *T }) *T { return x.open() }
