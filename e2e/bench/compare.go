//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"spate/e2e/harness"
)

const comparers = 8

// An opener opens one file of a copy.
type opener func(ctx context.Context, file string) (io.ReadCloser, error)

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// compare checks every byte of a copy against the original.
func (p *payload) compare(ctx context.Context, open opener) error {
	g, ctx := errgroup.WithContext(ctx)
	for first := range comparers {
		g.Go(func() error {
			buffer := make([]byte, 256*kib)
			for i := first; i < len(p.files); i += comparers {
				delivered, err := open(ctx, p.files[i])
				if err != nil {
					return err
				}
				if err := errors.Join(p.compareFile(p.files[i], delivered, buffer), delivered.Close(), ctx.Err()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}

func (p *payload) compareFile(file string, delivered io.Reader, buffer []byte) error {
	original, err := os.Open(filepath.Join(p.path, file))
	if err != nil {
		return err
	}
	defer original.Close()
	if err := sameBytes(original, delivered, buffer); err != nil {
		return fmt.Errorf("%s: %w", original.Name(), err)
	}
	return nil
}

func sameBytes(original, delivered io.Reader, buffer []byte) error {
	want, got := buffer[:len(buffer)/2], buffer[len(buffer)/2:]
	for offset := 0; ; offset += len(want) {
		n, end := io.ReadFull(original, want)
		m, err := io.ReadFull(delivered, got)
		if !bytes.Equal(want[:n], got[:m]) {
			return errors.Join(fmt.Errorf("the copy differs after byte %d", offset), err)
		}
		if end != nil {
			return nil
		}
	}
}

// onDisk opens the copy in a directory.
func onDisk(dir string) opener {
	return func(_ context.Context, file string) (io.ReadCloser, error) {
		return os.Open(filepath.Join(dir, payloadName, file))
	}
}

// newClient returns a client that uses no proxy and follows no redirect.
func (t *trial) newClient(dial dialer) *http.Client {
	transport := &http.Transport{DialContext: dial, MaxIdleConnsPerHost: comparers, DisableCompression: true}
	t.after(func() error { transport.CloseIdleConnections(); return nil })
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// overHTTP opens a release on the server at address.
func overHTTP(client *http.Client, address, release string) opener {
	return func(ctx context.Context, file string) (io.ReadCloser, error) {
		url := "http://" + address + harness.EscapePath(path.Join(release, file))
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return nil, err
		}
		response, err := client.Do(request)
		if err != nil {
			return nil, err
		}
		if response.StatusCode != http.StatusOK {
			response.Body.Close()
			return nil, fmt.Errorf("GET %s: %s", url, response.Status)
		}
		return response.Body, nil
	}
}
