package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/screen"
	"spate/internal/units"
)

// maxNamed is how many names a sentence lists. JSON has them all.
const maxNamed = 12

// reports gives cmd the --json flag.
func (a *app) reports(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print the result as JSON")
	return cmd
}

// report prints result as one line of JSON if --json asks for it, and otherwise
// calls text.
func report[T any](a *app, result T, text func()) error {
	if !a.json {
		text()
		return a.writeErr
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// say prints one line of a result.
func (a *app) say(format string, args ...any) {
	_, err := fmt.Fprintln(a.stdout, screen.Printable(fmt.Sprintf(format, args...)))
	a.writeErr = cmp.Or(a.writeErr, err)
}

// note prints one line that is not part of the result.
func (a *app) note(format string, args ...any) {
	fmt.Fprintln(a.stderr, screen.Printable(fmt.Sprintf(format, args...)))
}

func (a *app) table(t *screen.Table) { a.indented("", t) }

func (a *app) indented(indent string, t *screen.Table) {
	for _, line := range t.Lines() {
		a.say("%s%s", indent, line)
	}
}

// listing prints items as a table, or says none when there are none.
func listing[T any](a *app, items []T, none string, row func(T) []string, titles ...string) {
	if len(items) == 0 {
		a.note("%s", none)
		return
	}
	a.table(tableOf(items, row, titles...))
}

// section prints a further table of a result, unless it would be empty.
func section[T any](a *app, items []T, row func(T) []string, titles ...string) {
	if len(items) > 0 {
		a.say("")
		a.table(tableOf(items, row, titles...))
	}
}

func tableOf[T any](items []T, row func(T) []string, titles ...string) *screen.Table {
	t := screen.NewTable(titles...)
	for _, item := range items {
		t.Add(row(item)...)
	}
	return t
}

// each converts a list. The result is never nil, so JSON has [] and not null.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

func orEmpty(list []string) []string { return append([]string{}, list...) }

func timeOf(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime())
}

func clock(t *time.Time) string {
	if t == nil {
		return "-"
	}
	return t.Local().Format(time.DateTime)
}

func zonedClock(t *time.Time) string { return t.Local().Format(time.DateTime + " MST") }

func size(n int64) string { return units.Size(n).String() }

func number[N int | int32 | int64 | uint64](n N) string { return strconv.FormatInt(int64(n), 10) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", share*100) }

func seconds(s float64) string { return fmt.Sprintf("%.2f s", s) }

func orDash(s string) string { return cmp.Or(s, "-") }

// count writes "1 file" or "2 files".
func count[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func named(names []string) string {
	if len(names) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return strings.Join(names, ", ")
}

// word quotes s, where needed, for a command that is offered for pasting.
func word(s string) string {
	if regexp.MustCompile(`^[\pL\pN_./:@+=,%-]+$`).MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
