package suggest

import "testing"

func TestHint(t *testing.T) {
	known := []string{"age", "recipients", "x"}
	for word, want := range map[string]string{
		"aeg":       `; did you mean "age"?`,
		"AGE":       `; did you mean "age"?`,
		"rezipient": `; did you mean "recipients"?`,
		"weight":    "; expected one of age, recipients, x",
	} {
		if got := Hint(word, known); got != want {
			t.Errorf("%s: got %q, want %q", word, got, want)
		}
	}
}
