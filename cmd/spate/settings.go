package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/spf13/pflag"
)

const configFlag = "config"

func variableOf(flag string) string {
	return "SPATE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// fillFlags sets the flags that the command line left alone: from SPATE_*
// variables that are not empty, and then from the file that --config names.
func fillFlags(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if text := os.Getenv(variableOf(f.Name)); text != "" && !f.Changed && f.Name != "help" {
			if bad := f.Value.Set(text); bad != nil {
				err = cmp.Or(err, usagef("%s: %w", variableOf(f.Name), bad))
			}
			f.Changed = true
		}
	})
	path := flags.Lookup(configFlag).Value.String()
	if err != nil || path == "" {
		return err
	}
	if err := fillFromFile(flags, path); err != nil {
		return usagef("config file %s: %w", path, err)
	}
	return nil
}

func fillFromFile(flags *pflag.FlagSet, path string) error {
	var file map[string]any
	if _, err := toml.DecodeFile(path, &file); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(file)) {
		f := flags.Lookup(key)
		if f == nil || !isKey(f) {
			return fmt.Errorf("unknown key %q; the keys are %s", key, strings.Join(keysOf(flags), ", "))
		}
		if f.Changed {
			continue
		}
		if err := setFromFile(f, file[key]); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

func setFromFile(f *pflag.Flag, setting any) error {
	items, isArray := setting.([]any)
	switch {
	case !isArray:
		items = []any{setting}
	case f.Value.Type() != listKind:
		return errors.New("it takes one value, not an array")
	}
	for _, item := range items {
		switch item.(type) {
		case string, int64:
			if err := f.Value.Set(fmt.Sprint(item)); err != nil {
				return err
			}
		default:
			return errors.New("it takes a string in quotes")
		}
	}
	return nil
}

func isKey(f *pflag.Flag) bool { return f.Name != configFlag && f.Name != "help" }

func keysOf(flags *pflag.FlagSet) (keys []string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if isKey(f) {
			keys = append(keys, f.Name)
		}
	})
	return keys
}
