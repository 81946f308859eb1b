//go:build !linux

package wire

func tuneSocket(uintptr) {}
