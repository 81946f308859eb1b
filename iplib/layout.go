package iplib

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// layout reads the place from the cells of a row.
type layout func(cells []string) (Place, error)

// sampleRows is how many rows decide the layout. One is too few: the published
// lists begin with reserved ranges, whose cells are all placeholders.
const sampleRows = 1000

// numberLike takes in ASNs that a spreadsheet has mangled, so that they are
// reported and do not become carriers' names.
var numberLike = regexp.MustCompile(`^(?i:asn? ?)?\pN[\pN\pZ.,Ee+]*$`)

// chooseLayout goes by the header, or else by the cells of the first rows.
func chooseLayout(l list, carrier Carrier) (layout, error) {
	if l.header != nil {
		return l.header.reader(carrier)
	}
	var rows sample
	for r, err := range l.rows() {
		if err != nil {
			return nil, atLine(r.line, err)
		}
		if rows = append(rows, slices.Clone(r.cells)); len(rows) == sampleRows {
			break
		}
	}
	if len(rows) == 0 {
		return nil, errNoRanges
	}
	if published := rows.publishedLayout(l.separator); published != nil && !l.nginx {
		if carrier != "" {
			return nil, errOwnCarriers
		}
		return published, nil
	}
	return rows.plainLayout(l, carrier)
}

// sample holds what follows the addresses in the first rows of a list.
type sample [][]string

func (s sample) any(test func(cells []string) bool) bool { return slices.ContainsFunc(s, test) }

// mostly reports whether over half of the first cells that have a value pass the test.
func (s sample) mostly(test func(cell string) bool) bool {
	votes := 0
	for _, cells := range s {
		if cell := known(cellAt(cells, 0)); cell != "" && test(cell) {
			votes++
		} else if cell != "" {
			votes--
		}
	}
	return votes > 0
}

// plainLayout covers bare ranges, ranges with an ASN, and ranges with a carrier
// and a region in either order.
func (s sample) plainLayout(l list, carrier Carrier) (layout, error) {
	c, most := columns{noColumn, noColumn, noColumn, noColumn}, 2
	switch {
	case width(s[0]) == 0 && (carrier != "" || !s.any(func(cells []string) bool { return width(cells) > 0 })):
		most = 0
	case !l.nginx && (numberLike.MatchString(cellAt(s[0], 0)) || s.mostly(numberLike.MatchString)):
		c.asn = 0
		return c.reader(carrier) // the AS's name and country of registration follow
	case s.mostly(isCountryCode) && !l.nginx:
		return nil, atLine(l.firstLine, errors.New("two-letter names could be countries or carriers: add a header, such as start,end,region or network,carrier"))
	case s.mostly(isRegion) && s.any(func(cells []string) bool { return width(cells) > 1 }) && l.separator != words:
		c.region, c.carrier = 0, 1
	case s.mostly(isSubdivision) && !l.nginx:
		c.region, most = 0, 1
	default:
		c.carrier, c.region = 0, 1
	}
	read, err := c.reader(carrier)
	if err != nil {
		return nil, err
	}
	return func(cells []string) (Place, error) {
		if l.separator == words && c.carrier == 0 {
			cells = joinName(cells)
		}
		if width(cells) > most {
			return Place{}, fmt.Errorf("unexpected %s: add a header that names the columns", quote(cells[width(cells)-1]))
		}
		return read(cells)
	}, nil
}

// joinName turns the words "China Telecom CN-GD" into a carrier and a region.
func joinName(cells []string) []string {
	last := len(cells) - 1
	if last < 1 {
		return cells
	}
	if word := cells[last]; regionCode.MatchString(word) || isSubdivision(word) {
		return []string{strings.Join(cells[:last], " "), word}
	}
	return []string{strings.Join(cells, " ")}
}

func isRegion(cell string) bool {
	r, _ := ParseRegion(cell)
	return r != ""
}

func isSubdivision(cell string) bool {
	r, _ := ParseRegion(cell)
	return r != r.country()
}

func isCountryCode(cell string) bool { return len(cell) == 2 && isRegion(cell) }
