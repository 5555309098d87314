// Package tests drives the built witan program as its users would. The longest
// tests run only with WITAN_LONG=1.
package tests
