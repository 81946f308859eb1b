//go:build !windows

package screen

import (
	"os"

	"golang.org/x/term"
)

func understandsEscapes(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
