package iplib

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

// Options are the flags of an import.
type Options struct {
	Carrier  Carrier // the carrier of every range, for a list that names none
	Encoding string  // of a text file, such as "gb18030"; UTF-8 if empty
}

var (
	errOwnCarriers = errors.New("--carrier is for lists that name no carrier or ASN themselves: leave it out for this file")
	errArchive     = errors.New("the file is compressed, or is an archive or a workbook: unpack it, or save the sheet as CSV")
)

// Parse reads a text list or a MaxMind database, and tells the form from the
// content. Where ranges overlap, the narrower one wins. One bad line fails the
// whole file, with an error that gives its number.
func Parse(data []byte, o Options) (*Source, error) {
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("the file is larger than %d MiB: split it", MaxFileSize>>20)
	}
	carrier, err := ParseCarrier(string(o.Carrier))
	if err != nil {
		return nil, err
	}
	c := &collector{numbers: map[Place]uint32{}}
	switch {
	case isArchive(data):
		err = errArchive
	case !isMMDB(data):
		err = readText(c, data, o.Encoding, carrier)
	case carrier != "":
		err = errOwnCarriers
	default:
		err = readMMDB(c, data)
	}
	if err != nil {
		return nil, err
	}
	return c.source()
}

// isArchive knows gzip, zip and tar, in which the published lists come.
func isArchive(data []byte) bool {
	const tarMagicAt = 257
	return bytes.HasPrefix(data, []byte("\x1f\x8b")) || bytes.HasPrefix(data, []byte("PK\x03\x04")) ||
		bytes.HasPrefix(data[min(len(data), tarMagicAt):], []byte("ustar"))
}

func readText(c *collector, data []byte, encoding string, carrier Carrier) error {
	text, err := decodeText(data, encoding)
	if err != nil {
		return err
	}
	list, err := findList(text)
	if err != nil {
		return err
	}
	read, err := chooseLayout(list, carrier)
	if err != nil {
		return err
	}
	for r, err := range list.rows() {
		var p Place
		if err == nil {
			p, err = read(r.cells)
		}
		if err == nil {
			err = c.add(r.first, r.last, p)
		}
		if err != nil {
			return atLine(r.line, err)
		}
	}
	return nil
}

// decodeText returns UTF-8 with no byte order mark, and with lines that end in "\n".
func decodeText(data []byte, encoding string) (string, error) {
	if encoding == "" {
		encoding = "UTF-8"
	}
	enc, err := htmlindex.Get(encoding)
	if err != nil {
		return "", fmt.Errorf("--encoding %s is not known: try gb18030, big5 or utf-16le", quote(encoding))
	}
	// Decoders put U+FFFD in place of bytes that are not in their encoding. Valid
	// UTF-8 may hold it too, in a name that was mangled before it reached the list.
	signs := []string{"\x00", string(utf8.RuneError)}
	if enc == unicode.UTF8 && utf8.Valid(data) {
		signs = signs[:1]
	}
	if data, err = enc.NewDecoder().Bytes(data); err != nil {
		return "", fmt.Errorf("read the file as %s: %w", encoding, err)
	}
	text := string(bytes.TrimPrefix(data, []byte("\ufeff")))
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	for _, bad := range signs {
		if before, _, found := strings.Cut(text, bad); found {
			return "", atLine(1+strings.Count(before, "\n"),
				fmt.Errorf("not %s text: name the file's encoding with --encoding, such as gb18030 or utf-16le", encoding))
		}
	}
	return text, nil
}

func atLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// memoize remembers what parse returned, because lists repeat a few names a million times.
func memoize[T any](parse func(string) (T, error)) func(string) (T, error) {
	seen := map[string]T{}
	return func(s string) (v T, err error) {
		v, ok := seen[s]
		if !ok {
			if v, err = parse(s); err == nil {
				seen[s] = v
			}
		}
		return v, err
	}
}
