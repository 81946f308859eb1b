//go:build !unix

package chunk

func allocate() *Buffer { return new(Buffer) }

func free(*Buffer) {}
