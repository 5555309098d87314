package table

import (
	"archive/zip"
	"bytes"
	"strings"
	"testing"
)

func TestAWorkbookCannotDeclareMoreThanItCouldHold(t *testing.T) {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	if _, err := archive.CreateRaw(&zip.FileHeader{Name: "xl/workbook.xml", Method: zip.Deflate, UncompressedSize64: 500 << 20}); err != nil {
		t.Fatal(err)
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	_, err := readAll(Source{Path: "f.xlsx", Content: content.Bytes()}, "amount")
	if err == nil || !strings.Contains(err.Error(), "unzip size exceeds") {
		t.Errorf("got %v, want a refusal of the declared size", err)
	}
}
