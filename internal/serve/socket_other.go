//go:build !linux

package serve

import (
	"errors"
	"os"
)

func (s *socket) canSplice() bool { return false }

func (s *socket) cork(bool) {}

func (s *socket) awaitRoom() error { return nil }

func (s *socket) splice(*os.File, int64, int, func(int)) error { return errors.ErrUnsupported }
