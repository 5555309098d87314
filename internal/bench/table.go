package bench

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// WriteTable prints the report for people.
func (report *Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%s\n\nset\toperation\tparties\tmedian µs\tH100 floor µs\t× floor\tlimited by\tchecked\t\n", report.Device)
	for _, r := range report.Rows {
		checked := map[bool]string{true: "yes", false: "no"}[r.Checked]
		fmt.Fprintf(table, "%s\t%s\t%d\t%.1f\t%.1f\t%.1f\t%s\t%s\t\n", r.Set, r.Operation, r.Parties, r.Median, r.Floor, r.Median/r.Floor, r.Limit, checked)
	}
	for _, row := range report.Skipped {
		fmt.Fprintln(table, "skipped", row)
	}
	return table.Flush()
}
