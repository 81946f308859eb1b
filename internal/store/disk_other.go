//go:build !linux

package store

import "os"

func startWriteback(*os.File, int64, int64) {}

func setDirect(*os.File, bool) bool { return false }
