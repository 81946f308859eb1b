package iplib

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// words is the separator of lists whose cells are parted by any white space.
const words = ' '

// list is the body of a text file, from its first range on.
type list struct {
	text      string
	firstLine int
	separator rune
	indent    int     // empty columns on the left
	header    *header // nil if the file has none
	nginx     bool    // inside a geo block
}

// row is one line of a list. Its cells are valid until the next row is read.
type row struct {
	line        int
	first, last netip.Addr
	cells       []string // all of them under a header, else those after the addresses
}

// rows yields each range. With an error, only the row's line is set.
func (l list) rows() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		for r, err := range l.records() {
			if err == nil {
				var skip bool
				if skip, err = l.skips(r.cells); skip {
					continue
				}
			}
			if err == nil {
				err = l.takeAddresses(&r)
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// skips picks out blank rows, comments, a repeated header, and the nginx
// directives that say nothing about a range.
func (l list) skips(cells []string) (bool, error) {
	if !slices.ContainsFunc(cells, filled) || strings.HasPrefix(cells[0], "#") {
		return true, nil
	}
	if l.separator != words {
		return l.header != nil && slices.Equal(cells, l.header.names), nil
	}
	switch strings.ToLower(cells[0]) {
	case "geo", "default", "ranges", "proxy", "proxy_recursive":
		return true, nil
	case "include", "delete":
		return false, fmt.Errorf("nginx's %s is not supported: import a file that lists the ranges themselves", quote(cells[0]))
	}
	return false, nil
}

func (l list) takeAddresses(r *row) (err error) {
	if l.header != nil {
		r.first, r.last, err = l.header.addresses(r.cells)
		return err
	}
	if slices.IndexFunc(r.cells, filled) != l.indent {
		return errors.New("the range does not start in the same column as on the other lines")
	}
	r.first, r.last, r.cells, err = leadingRange(r.cells[l.indent:])
	return err
}

// records yields rows whose cells are split and trimmed, and nothing more.
func (l list) records() iter.Seq2[row, error] {
	if l.separator == ',' || l.separator == ';' {
		return l.csvRecords
	}
	return l.plainRecords
}

func (l list) csvRecords(yield func(row, error) bool) {
	r := csv.NewReader(strings.NewReader(l.text))
	r.Comma, r.Comment, r.FieldsPerRecord = l.separator, '#', -1
	r.TrimLeadingSpace, r.ReuseRecord = true, true
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			yield(row{line: l.firstLine + bad.StartLine - 1}, bad.Err)
			return
		}
		line, _ := r.FieldPos(0)
		if !yield(row{line: l.firstLine + line - 1, cells: trimCells(cells)}, nil) {
			return
		}
	}
}

// plainRecords reads the forms whose publishers leave stray quotes in names,
// which a CSV reader would refuse.
func (l list) plainRecords(yield func(row, error) bool) {
	r := row{line: l.firstLine - 1}
	emit := func(cells iter.Seq[string]) bool {
		r.cells = trimCells(slices.AppendSeq(r.cells[:0], cells))
		return yield(r, nil)
	}
	separator := string(l.separator)
	for line := range strings.Lines(l.text) {
		r.line++
		if l.separator != words {
			if !emit(strings.SplitSeq(line, separator)) {
				return
			}
			continue
		}
		line, _, _ = strings.Cut(line, "#")
		for statement := range strings.FieldsFuncSeq(line, endsStatement) {
			if !emit(strings.FieldsSeq(statement)) {
				return
			}
		}
	}
}

func endsStatement(r rune) bool { return r == ';' || r == '{' || r == '}' }

// trimCells strips each cell of a trailing comment, padding and quotes.
func trimCells(cells []string) []string {
	for i, cell := range cells {
		cell, _, _ = strings.Cut(strings.TrimSpace(cell), " #")
		cells[i] = strings.TrimSpace(strings.Trim(cell, "\"'\ufeff\u200b"))
	}
	return cells
}

func filled(cell string) bool { return cell != "" }

// cellAt returns "" for a column that the row lacks.
func cellAt(cells []string, column int) string {
	if column < 0 || column >= len(cells) {
		return ""
	}
	return cells[column]
}

// width counts cells up to the last that is filled.
func width(cells []string) int {
	n := len(cells)
	for n > 0 && cells[n-1] == "" {
		n--
	}
	return n
}
