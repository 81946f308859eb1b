//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

const (
	chartWidth = 760
	barLeft    = 110
	barRoom    = 470
	rowHeight  = 20
)

// chart draws a group of bars for each scenario in which several systems were
// timed. Each group has its own scale, since the times differ a thousandfold.
func chart(v medians, scenarios []scenario) string {
	var body strings.Builder
	y, title := 28, "Seconds until every node holds the payload, and copies sent into each IDC"
	if v.scale != 1 {
		title += fmt.Sprintf(", at scale %v", v.scale)
	}
	fmt.Fprintf(&body, `<text x="12" y="%d" font-size="16" font-weight="bold">%s</text>`+"\n", y, title)
	for _, s := range scenarios {
		v := v.in(s.name)
		timed := slices.DeleteFunc(slices.Clone(systems), func(sys system) bool { return math.IsNaN(v.of(sys, seconds)) })
		if len(timed) < 2 {
			continue
		}
		y += rowHeight * 3 / 2
		fmt.Fprintf(&body, `<text x="12" y="%d"><tspan font-weight="bold">%s</tspan>: %s</text>`+"\n", y, s.name, html.EscapeString(s.about))
		slices.SortStableFunc(timed, func(a, b system) int { return int(1e6 * (v.of(a, seconds) - v.of(b, seconds))) })
		slowest := v.of(timed[len(timed)-1], seconds)
		for _, sys := range timed {
			y += rowHeight
			body.WriteString(bar(v, sys, y, slowest))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="sans-serif" font-size="13" fill="#1f2328">`+"\n"+
		`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", chartWidth, y+rowHeight, &body)
}

func bar(v medians, sys system, y int, slowest float64) string {
	colour, width := "#afb8c1", barRoom*v.of(sys, seconds)/slowest
	if sys == spate {
		colour = "#0969da"
	}
	return fmt.Sprintf(`<text x="%d" y="%d" text-anchor="end">%s</text>`, barLeft-8, y, sys) +
		fmt.Sprintf(`<rect x="%d" y="%d" width="%.1f" height="15" fill="%s"/>`, barLeft, y-12, width, colour) +
		fmt.Sprintf(`<text x="%.1f" y="%d">%.2f s, %.3f copies</text>`+"\n", barLeft+width+6, y, v.of(sys, seconds), v.of(sys, copies))
}
