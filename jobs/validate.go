package jobs

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/witan-fhe/witan/internal/suggest"
	"github.com/witan-fhe/witan/internal/table"
)

// Limits on a job, far above real use. They bound what a peer's job can make a node allocate.
const (
	maxScriptBytes  = 1 << 20
	maxTextBytes    = 256
	maxListed       = 1000
	maxEdges        = 10_000
	maxCells        = 100_000
	maxVariables    = 200
	maxMinCount     = 64
	maxVectorLength = 1 << 28
	maxDimensions   = 32
	maxRounds       = 100_000
	maxTimeout      = 30 * 24 * time.Hour
)

// keyError is a fault under one key of a job; index is -1 unless it is in one entry of a list.
type keyError struct {
	key     string
	index   int
	message string
}

func (e *keyError) Error() string { return e.key + ": " + e.message }

func invalid(key string, index int, format string, args ...any) error {
	return &keyError{key, index, fmt.Sprintf(format, args...)}
}

// arguments lists the keys that a kind of job needs, and those that it may have.
type arguments struct{ needs, takes string }

const (
	commonKeys = "name analysis parties recipients timeout trust_combiner bootstrap"
	fitKeys    = "outcome predictors"
)

var analyses = map[string]arguments{
	"count":               {"", "where min_count join"},
	"summary":             {"columns", "where ranges"},
	"histogram":           {"column edges", "where ranges min_count"},
	"crosstab":            {"rows columns", "where min_count"},
	"correlation":         {"columns", "where ranges join"},
	"linear_regression":   {fitKeys, "where ranges"},
	"logistic_regression": {fitKeys, "where ranges join l2 standardize auc"},
	"survival":            {"time event step horizon", "where ranges groups"},
	"vector_mean":         {"shape range", "rounds"},
	"circuit":             {"file file_text inputs join", "where"},
}

// Analyses returns the names of the built-in analyses, sorted.
func Analyses() []string { return slices.Sorted(maps.Keys(analyses)) }

// Validate checks all that can be checked without a group or data.
func (j *Job) Validate() error {
	for _, check := range []func() error{j.checkKeys, j.checkTerms, j.checkRanges, j.checkNumbers, j.checkShape, j.checkBootstrap} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) arguments() (string, arguments, error) {
	switch {
	case j.Analysis != "":
		args, ok := analyses[j.Analysis]
		if !ok {
			return "", args, invalid("analysis", -1, "there is no analysis %.60q%s", j.Analysis, suggest.Hint(j.Analysis, Analyses()))
		}
		return j.Analysis, args, nil
	case j.Script != "" || j.ScriptText != "":
		return "a script", arguments{"script script_text", "where ranges join"}, nil
	case j.Program != "":
		return "a program", arguments{"program", ""}, nil
	}
	return "", arguments{}, invalid("analysis", -1, "a job needs an analysis (%s) or a script", strings.Join(Analyses(), ", "))
}

func (j *Job) checkKeys() error {
	kind, args, err := j.arguments()
	if err != nil {
		return err
	}
	own := strings.Fields(args.needs + " " + args.takes)
	needed, allowed := strings.Fields("name "+args.needs), append(strings.Fields(commonKeys), own...)
	var missing error
	for field, value := range reflect.ValueOf(j).Elem().Fields() {
		key := field.Tag.Get("yaml")
		isList := value.Kind() == reflect.Slice || value.Kind() == reflect.Map
		switch given := !value.IsZero() && (!isList || value.Len() > 0); {
		case given && !slices.Contains(allowed, key):
			return invalid(key, -1, "%s does not take this key%s", kind, suggest.Hint(key, own))
		case !given && missing == nil && slices.Contains(needed, key):
			missing = invalid(key, -1, "%s needs this key, and it may not be empty or 0", kind)
		}
		if err := checkText(key, value.Interface()); err != nil {
			return err
		}
	}
	return missing
}

// checkText keeps a peer's job from putting anything but short, plain text on a terminal.
func checkText(key string, value any) error {
	texts, isList := value.([]string)
	if text, ok := value.(string); ok {
		texts = []string{text}
	}
	if len(texts) > maxListed {
		return invalid(key, -1, "more than the limit of %d entries", maxListed)
	}
	for i, text := range texts {
		switch {
		case !utf8.ValidString(text):
			return invalid(key, i, "the text is not UTF-8")
		case key == "script_text" && len(text) > maxScriptBytes:
			return invalid("script", -1, "the script is longer than the limit of %d MiB", maxScriptBytes>>20)
		case key == "file_text" && len(text) > maxCircuitBytes:
			return invalid("file", -1, "the circuit is longer than the limit of %d KiB", maxCircuitBytes>>10)
		case key == "script_text" || key == "file_text":
		case len(text) > maxTextBytes:
			return invalid(key, i, "the text is longer than the limit of %d bytes", maxTextBytes)
		case strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }):
			return invalid(key, i, "%q holds a line break or a control character", text)
		case isList && key != "inputs" && slices.Contains(texts[:i], text):
			return invalid(key, i, "%q is listed twice", text)
		}
	}
	return nil
}

// A use is a list of terms under one key.
type use struct {
	key        string
	texts      []string
	conditions bool // only conditions will do
	columns    bool // only plain columns will do
}

func (j *Job) uses() []use {
	one := func(text string) []string {
		return slices.DeleteFunc([]string{text}, func(s string) bool { return s == "" })
	}
	return []use{
		{key: "join", texts: one(j.Join), columns: true},
		{key: "outcome", texts: one(j.Outcome)},
		{key: "predictors", texts: j.Predictors},
		{key: "column", texts: one(j.Column)},
		{key: "rows", texts: j.Rows, conditions: true},
		{key: "columns", texts: j.Columns, conditions: j.Analysis == "crosstab"},
		{key: "time", texts: one(j.Time), columns: true},
		{key: "event", texts: one(j.Event)},
		{key: "groups", texts: j.Groups, conditions: true},
		{key: "inputs", texts: j.Inputs, columns: true},
		{key: "where", texts: j.Where, conditions: true},
	}
}

func (j *Job) checkTerms() error {
	for _, u := range j.uses() {
		parse := table.ParseTerm
		if u.conditions {
			parse = table.ParseCondition
		}
		for i, text := range u.texts {
			term, err := parse(text)
			switch {
			case err != nil:
				return invalid(u.key, i, "%v", err)
			case u.columns && term.IsCondition():
				return invalid(u.key, i, "%q must be a column, not a condition", text)
			case u.key == "predictors" && term.Text == "intercept":
				return invalid(u.key, i, "the model has its own intercept; remove it, or rename the column")
			case u.key == "predictors" && text == j.Outcome:
				return invalid(u.key, i, "%q is also the outcome", text)
			}
		}
	}
	return nil
}

// namedColumns lists the columns that the job's own keys name, in order and each once.
func (j *Job) namedColumns() []string {
	var names []string
	seen := map[string]bool{}
	for _, u := range j.uses() {
		for _, text := range u.texts {
			if term, err := table.ParseTerm(text); err == nil && !seen[term.Column] {
				names, seen[term.Column] = append(names, term.Column), true
			}
		}
	}
	return names
}

func (j *Job) checkRanges() error {
	if len(j.Ranges) > maxListed {
		return invalid("ranges", -1, "more than the limit of %d entries", maxListed)
	}
	read, seen := j.namedColumns(), map[string]bool{}
	for _, column := range slices.Sorted(maps.Keys(j.Ranges)) {
		if err := checkText("ranges", column); err != nil {
			return err
		}
		key := table.Fold(column)
		switch r := j.Ranges[column]; {
		case seen[key]:
			return invalid("ranges", -1, "the column %q is listed twice", column)
		case j.Analysis != "" && !slices.ContainsFunc(read, func(name string) bool { return table.Fold(name) == key }):
			return invalid("ranges", -1, "the job reads no column %q%s", column, suggest.Hint(column, read))
		case !isRange(r[:]):
			return invalid("ranges", -1, "%q needs [MIN, MAX] with MIN below MAX, %s", column, rangeLimits)
		}
		seen[key] = true
	}
	if len(j.Range) > 0 && !isRange(j.Range) {
		return invalid("range", -1, "expected [MIN, MAX] with MIN below MAX, %s", rangeLimits)
	}
	return nil
}

const rangeLimits = "the larger in size between 1e-60 and 1e60"

func isRange(r []float64) bool {
	return len(r) == 2 && r[0] < r[1] && max(-r[0], r[1]) <= 1e60 && max(-r[0], r[1]) >= 1e-60
}

func (j *Job) checkNumbers() error {
	for _, n := range []struct {
		key         string
		value, most float64
	}{
		{"min_count", float64(j.MinCount), maxMinCount},
		{"l2", j.L2, 1e9},
		{"step", j.Step, 1e18},
		{"horizon", j.Horizon, 1e18},
		{"rounds", float64(j.Rounds), maxRounds},
	} {
		if !(n.value >= 0 && n.value <= n.most) {
			return invalid(n.key, -1, "expected a positive number of at most %.10g, found %.10g", n.most, n.value)
		}
	}
	if j.Timeout < 0 || j.Timeout > maxTimeout {
		return invalid("timeout", -1, "expected a positive time of at most %dh, found %v", int(maxTimeout.Hours()), j.Timeout)
	}
	for i, edge := range j.Edges {
		if math.IsNaN(edge) || math.IsInf(edge, 0) {
			return invalid("edges", i, "an edge must be a finite number")
		}
		if i > 0 && edge <= j.Edges[i-1] {
			return invalid("edges", i, "edges must rise, but %v follows %v", edge, j.Edges[i-1])
		}
	}
	return nil
}

func (j *Job) checkBootstrap() error {
	switch {
	case j.Bootstrap == "" || j.Bootstrap == "collective":
	case j.Bootstrap != "local":
		return invalid("bootstrap", -1, "expected collective or local, found %q", j.Bootstrap)
	case j.Analysis != "" && (j.Join == "" || j.Analysis == "circuit"):
		return invalid("bootstrap", -1, "this job never refreshes a ciphertext; local is for scripts, programs and statistics with join")
	}
	return nil
}

func (j *Job) checkShape() error {
	switch j.Analysis {
	case "histogram":
		if len(j.Edges) < 2 || len(j.Edges) > maxEdges {
			return invalid("edges", -1, "expected from 2 to %d edges, found %d", maxEdges, len(j.Edges))
		}
	case "crosstab":
		if cells := len(j.Rows) * len(j.Columns); cells > maxCells {
			return invalid("rows", -1, "the table has %d cells, more than the limit of %d", cells, maxCells)
		}
	case "correlation":
		if len(j.Columns) < 2 || len(j.Columns) > maxVariables {
			return invalid("columns", -1, "expected from 2 to %d columns, found %d", maxVariables, len(j.Columns))
		}
	case "survival":
		if len(j.Groups) > maxVariables {
			return invalid("groups", -1, "more than the limit of %d groups", maxVariables)
		}
		if float64(max(1, len(j.Groups)))*j.Horizon/j.Step > maxCells {
			return invalid("step", -1, "the groups have more than the limit of %d steps up to the horizon; choose a longer step", maxCells)
		}
	case "vector_mean":
		values := 1.0
		for _, n := range j.Shape {
			values *= float64(max(n, 0))
		}
		if values < 1 || values > maxVectorLength || len(j.Shape) > maxDimensions {
			return invalid("shape", -1, "expected up to %d positive lengths, for at most %d values in all", maxDimensions, maxVectorLength)
		}
	case "logistic_regression":
		if j.Join != "" && (j.L2 == 0 || !j.Standardize) {
			return invalid("join", -1, "a logistic regression with join needs \"standardize: true\" and an l2 above 0, such as 0.1")
		}
	}
	if len(j.Predictors) > maxVariables {
		return invalid("predictors", -1, "more than the limit of %d predictors", maxVariables)
	}
	return nil
}
