// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"strings"
)

// longest bounds the words that are compared, so that the cost stays small.
const longest = 128

// Closest returns the known name nearest to word, ignoring case, if one is
// near enough to be a typing mistake. Ties go to the earlier name.
func Closest(word string, known []string) (string, bool) {
	typed := []rune(strings.ToLower(word))
	if len(typed) > longest {
		return "", false
	}
	best, limit := "", max(1, min(3, len(typed)/3))+1
	for _, name := range known {
		if len(name) > 4*longest {
			continue
		}
		if d := distance(typed, []rune(strings.ToLower(name))); d < limit && d < max(len(typed), 2) {
			best, limit = name, d
		}
	}
	return best, best != ""
}

// Hint returns a clause to append to an error about an unknown word: a
// question if a known name is close, and otherwise the first known names.
func Hint(word string, known []string) string {
	if name, ok := Closest(word, known); ok {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	const shown = 30
	switch {
	case len(known) == 0:
		return ""
	case len(known) > shown:
		return fmt.Sprintf("; expected one of %s and %d more", strings.Join(known[:shown], ", "), len(known)-shown)
	}
	return "; expected one of " + strings.Join(known, ", ")
}

// distance counts insertions, deletions, substitutions and swaps of neighbours.
func distance(a, b []rune) int {
	before, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range a {
		row[0] = i + 1
		for j := range b {
			change := last[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
		before, last, row = last, row, before
	}
	return last[len(b)]
}
