package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"spate/internal/cluster"
	"spate/internal/name"
	"spate/internal/units"
)

// listKind is the pflag type of a flag that may be repeated.
const listKind = "list"

// value is a flag that is checked as it is read.
type value struct {
	kind, text string
	set        func(string) error
}

func (v *value) String() string { return v.text }
func (v *value) Type() string   { return v.kind }

func (v *value) Set(s string) error {
	v.text = s
	return v.set(s)
}

// parsed is a flag that parse reads into to. Its default, if any, is initial.
func parsed[T any](to *T, initial string, parse func(string) (T, error)) pflag.Value {
	v := &value{kind: "value", set: func(s string) (err error) {
		*to, err = parse(s)
		return err
	}}
	if initial != "" {
		must(v.Set(initial))
	}
	return v
}

// repeated is a flag that appends to a list. One use may hold several items,
// separated by commas.
func repeated[T any](to *[]T, parse func(string) (T, error)) pflag.Value {
	return &value{kind: listKind, set: func(s string) error {
		for text := range strings.SplitSeq(s, ",") {
			item, err := parse(strings.TrimSpace(text))
			if err != nil {
				return err
			}
			*to = append(*to, item)
		}
		return nil
	}}
}

// must is for errors that only a mistake in a command's definition can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// offer has the shell complete a flag from a fixed list.
func offer(cmd *cobra.Command, flag string, choices ...string) {
	must(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// parseVersion reads "3" or "v3".
func parseVersion(s string) (cluster.Version, error) {
	n, err := strconv.ParseUint(strings.TrimPrefix(s, "v"), 10, 64)
	if err != nil || n == 0 {
		return 0, usagef("%q is not a version: versions are numbered from 1", s)
	}
	return cluster.Version(n), nil
}

func parsePositiveDuration(s string) (time.Duration, error) {
	d, err := units.ParseDuration(s)
	if err == nil && d == 0 {
		err = fmt.Errorf("it must be longer than %s", s)
	}
	return d, err
}

func parseName(s string) (name.Path, error) {
	p, err := name.Parse(s)
	if err != nil {
		return "", exitError{exitUsage, err}
	}
	return p, nil
}

// nameAndVersion reads the arguments NAME [VERSION].
func nameAndVersion(args []string) (p name.Path, v cluster.Version, err error) {
	if p, err = parseName(args[0]); err == nil && len(args) > 1 {
		v, err = parseVersion(args[1])
	}
	return p, v, err
}

// optional is the argument at i, or empty.
func optional(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}
