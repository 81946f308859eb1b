package screen

import "strings"

// Table aligns rows of text. The zero value has no heading.
type Table struct {
	rows   [][]string
	widths []int
	right  []bool
}

// NewTable starts a table with a heading. A title that starts with ">" has its
// column aligned to the right.
func NewTable(titles ...string) *Table {
	t := &Table{right: make([]bool, len(titles))}
	heading := make([]string, len(titles))
	for i, title := range titles {
		heading[i], t.right[i] = strings.CutPrefix(title, ">")
	}
	t.Add(heading...)
	return t
}

// Add appends a row.
func (t *Table) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		row[i] = Printable(cell)
		t.widths[i] = max(t.widths[i], columns(row[i]))
	}
	t.rows = append(t.rows, row)
}

// Lines returns the rows, aligned.
func (t *Table) Lines() []string {
	lines := make([]string, len(t.rows))
	for n, row := range t.rows {
		var b strings.Builder
		for i, cell := range row {
			pad := strings.Repeat(" ", t.widths[i]-columns(cell))
			if i < len(t.right) && t.right[i] {
				b.WriteString(pad + cell + "  ")
			} else {
				b.WriteString(cell + pad + "  ")
			}
		}
		lines[n] = strings.TrimRight(b.String(), " ")
	}
	return lines
}
