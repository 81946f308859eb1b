package iplib

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxTitleLines = 20

var (
	separators = []rune{',', ';', '|', '\t', words}
	geoBlock   = regexp.MustCompile(`(?i)^\s*geo\s+\$`)
	// addressLike keeps a mistyped first range from passing for a title.
	addressLike   = regexp.MustCompile(`(?i)\w\.\w+\.\w+[./]\w|::|\d{7}[ "]*[,;|\t][ "]*\d|^\W*(\d{1,3}\.\w+\.|[0-9a-f]{4}:[0-9a-f]|\d{7,}\W+\w+\W+\d)`)
	failedFormula = regexp.MustCompile(`^#(N/A|NAME\?|(DIV/0|NUM|REF|VALUE)!)`)

	errNoRanges = errors.New("the file has no address ranges")
)

// findList skips titles and comments, reads the header if there is one, and
// learns the separator.
func findList(text string) (list, error) {
	if err := refuseFailedFormulas(text); err != nil {
		return list{}, err
	}
	var firstTitle, suspect list
	here := list{text: text, firstLine: 1, separator: words}
	for titles := 0; here.text != "" && titles <= maxTitleLines; {
		line, rest, _ := strings.Cut(here.text, "\n")
		next := list{text: rest, firstLine: here.firstLine + 1, separator: words}
		if next.header, next.separator = findHeader(line); next.header != nil {
			return next, nil
		}
		if here.nginx = geoBlock.MatchString(line); here.nginx {
			return here, nil
		}
		if separator, indent, ok := findSeparator(line); ok {
			here = cmp.Or(suspect, here)
			here.separator, here.indent = separator, indent
			return here, nil
		}
		if content := strings.Trim(line, " \t,;|\""); content != "" && content[0] != '#' {
			titles++
			firstTitle = cmp.Or(firstTitle, here)
			if addressLike.MatchString(line) {
				suspect = cmp.Or(suspect, here)
			}
		}
		here = next
	}
	// No line is good. Reading from the likeliest one says what is wrong with it.
	bad := cmp.Or(suspect, firstTitle)
	if bad.text == "" {
		return bad, errNoRanges
	}
	line, _, _ := strings.Cut(bad.text, "\n")
	if i := slices.IndexFunc(separators, func(r rune) bool { return strings.ContainsRune(line, r) }); i >= 0 {
		bad.separator = separators[i]
	}
	return bad, nil
}

// refuseFailedFormulas finds rows that start with a spreadsheet's error value,
// which would otherwise pass for comments.
func refuseFailedFormulas(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		if number++; line[0] == '#' && failedFormula.MatchString(line) {
			return atLine(number, fmt.Errorf("%s is a spreadsheet's error, not an IP address", failedFormula.FindString(line)))
		}
	}
	return nil
}

func findHeader(line string) (*header, rune) {
	for _, separator := range separators {
		if separator == words {
			break
		}
		if h := parseHeader(split(strings.TrimLeft(line, "#"), separator)); h != nil {
			return h, separator
		}
	}
	return nil, words
}

// findSeparator returns the separator with which the line starts with a range,
// and the number of empty cells before that range.
func findSeparator(line string) (separator rune, indent int, ok bool) {
	bare, _, _ := strings.Cut(line, "#")
	statement := strings.HasSuffix(strings.TrimSpace(bare), ";")
	for _, separator := range separators {
		if separator != words && !strings.ContainsRune(strings.TrimSpace(bare), separator) || separator == '\t' && statement {
			continue
		}
		cells := split(line, separator)
		indent = max(0, slices.IndexFunc(cells, filled))
		if _, _, _, err := leadingRange(cells[indent:]); err == nil {
			return separator, indent, true
		}
	}
	return 0, 0, false
}

// split returns the cells of one line, or none if its quotes are broken.
func split(line string, separator rune) []string {
	records := list{text: line, separator: separator}.records()
	for r, err := range records {
		if err == nil {
			return r.cells
		}
	}
	return nil
}
