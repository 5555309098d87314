package table

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/witan-fhe/witan/internal/suggest"
)

// Limits on a workbook, which holds about a million rows a sheet at most.
const (
	MaxWorkbookBytes = 256 << 20
	maxUnzippedBytes = 1 << 30
	maxDeflateRatio  = 1032
)

// withWorkbook runs use on the parsed workbook. Everything stays in memory:
// excelize would otherwise spill a party's records into temporary files.
func (t *Table) withWorkbook(f *File, use func(*excelize.File) error) error {
	if f.Size() > MaxWorkbookBytes {
		return t.errorf(0, "the workbook is larger than the limit of %d MiB; save it as CSV", MaxWorkbookBytes>>20)
	}
	// excelize allocates whatever size an entry declares, even if the file could not hold it.
	limit := min(maxUnzippedBytes, maxDeflateRatio*f.Size())
	book, err := excelize.OpenReader(io.NewSectionReader(f, 0, f.Size()), excelize.Options{UnzipSizeLimit: limit, UnzipXMLSizeLimit: limit})
	if err != nil {
		return t.errorf(0, "not a readable .xlsx workbook (%v); save it again as .xlsx or CSV", err)
	}
	defer book.Close()
	return use(book)
}

// findSheet sets the sheet that was named, or else the one visible sheet that
// has the most wanted columns, and returns its header.
func (t *Table) findSheet(f *File, wanted []string) (best guess, err error) {
	err = t.withWorkbook(f, func(book *excelize.File) error {
		if props, err := book.GetWorkbookProps(); err == nil && props.Date1904 != nil {
			t.from1904 = *props.Date1904
		}
		sheets := book.GetSheetList()
		if name := t.source.Sheet; name != "" {
			i := slices.IndexFunc(sheets, func(sheet string) bool { return Fold(sheet) == Fold(name) })
			if i < 0 {
				return t.errorf(0, "there is no sheet %q%s", name, suggest.Hint(name, sheets))
			}
			sheets = sheets[i : i+1]
		}
		var tied []string
		for _, sheet := range sheets {
			if visible, _ := book.GetSheetVisible(sheet); !visible && len(sheets) > 1 {
				continue
			}
			rows, err := sample(func(each func(row) error) error { return t.scanRows(book, sheet, each) })
			if err != nil {
				return err
			}
			if len(rows) == 0 {
				continue
			}
			if g := guessHeader(rows, wanted); tied == nil || rank(g) > rank(best) {
				best, tied = g, []string{sheet}
			} else if rank(g) == rank(best) {
				tied = append(tied, sheet)
			}
		}
		switch {
		case len(tied) == 0:
			return t.errorf(0, "the workbook has no sheet with a header, or is not an .xlsx file")
		case len(tied) > 1 && (best.named > 0 || len(wanted) == 0):
			return t.errorf(0, "the sheets %s could each be meant; name one with --sheet", strings.Join(tied, ", "))
		}
		t.sheet, t.name = tied[0], fmt.Sprintf("%s, sheet %q", t.name, tied[0])
		return nil
	})
	return best, err
}

// rank orders sheets by their wanted columns, and then puts tables before notes.
func rank(g guess) int { return 2*g.named + min(filled(g.header)-1, 1) }

// date writes a workbook's count of days as a date, with its time unless that is midnight.
func (t *Table) date(cell string) string {
	days, ok := ParseNumber(cell)
	when, err := excelize.ExcelDateToTime(days.Float64(), t.from1904)
	if !ok || err != nil {
		return cell
	}
	return strings.TrimSuffix(when.Format(time.DateTime), " 00:00:00")
}

func (t *Table) scanSheet(f *File, each func(row) error) error {
	return t.withWorkbook(f, func(book *excelize.File) error { return t.scanRows(book, t.sheet, each) })
}

// scanRows yields the rows that are not blank, with the values that cells
// store rather than the rounded ones that they display.
func (t *Table) scanRows(book *excelize.File, sheet string, each func(row) error) error {
	rows, err := book.Rows(sheet)
	if err != nil {
		return t.errorf(0, "sheet %q cannot be read: %v", sheet, err)
	}
	defer rows.Close()
	for line := 1; rows.Next(); line++ {
		cells, err := rows.Columns(excelize.Options{RawCellValue: true})
		if err != nil {
			return t.errorf(line, "the row cannot be read: %v", err)
		}
		if used(cells) == 0 {
			continue
		}
		if err := each(row{line, cells}); err != nil {
			return err
		}
	}
	if err := rows.Error(); err != nil {
		return t.errorf(0, "sheet %q cannot be read: %v", sheet, err)
	}
	return nil
}
