package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/link"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/internal/units"
	"spate/proto/pb"
)

// Mount adds PUT /upload/NAME.
func (g *Gateway) Mount(mux *http.ServeMux) { mux.HandleFunc("PUT /upload/{name...}", g.serveHTTP) }

// receiptJSON has the fields of `put --json` that a single file needs.
type receiptJSON struct {
	Name         name.Path `json:"name"`
	Release      string    `json:"release"`
	Version      uint64    `json:"version"`
	Size         int64     `json:"size"`
	SHA256       string    `json:"sha256"`
	Reused       int64     `json:"reused"`
	NewBytes     int64     `json:"new_bytes"`
	Private      bool      `json:"private"`
	URL          string    `json:"url"`
	VersionedURL string    `json:"versioned_url"`
	Unconfirmed  []string  `json:"unconfirmed"`
	RequestID    string    `json:"request_id"`
}

func (g *Gateway) serveHTTP(w http.ResponseWriter, r *http.Request) {
	receipt, err := g.putHTTP(w, r)
	if err != nil {
		code, _ := refusal(err)
		if code == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		// The server drains some of an unread body, and would wait for it for ever.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
		w.Header().Set("Connection", "close")
		http.Error(w, reason(err), code)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(receipt)
}

func (g *Gateway) putHTTP(w http.ResponseWriter, r *http.Request) (*receiptJSON, error) {
	scheme, encoded, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, status.Error(codes.Unauthenticated, "an upload needs a token, as `Authorization: Bearer TOKEN`")
	}
	u, err := g.login(r.Context(), encoded, "http", r.RemoteAddr)
	if err != nil {
		return nil, err
	}
	defer u.Close()
	o, err := putOptions(r)
	if err != nil {
		return nil, invalid(err)
	}
	receipt, err := u.publish(r.Context(), o, r.ContentLength, func(context.Context) (body, error) {
		return requestBody{r.Body, http.NewResponseController(w)}, nil
	})
	if err != nil {
		return nil, err
	}
	return describe(o.Name, receipt), nil
}

type requestBody struct {
	io.Reader
	*http.ResponseController
}

// putOptions refuses a request whose body may be anything but the whole file.
func putOptions(r *http.Request) (o client.PutOptions, err error) {
	raw, encoding := r.PathValue("name"), r.Header.Get("Content-Encoding")
	switch {
	case raw == "" || strings.HasSuffix(raw, "/"):
		return o, fmt.Errorf("%q names no file; use a URL such as /upload/games/client.zip", r.URL.Path)
	case r.Header.Get("Content-Range") != "":
		return o, fmt.Errorf("an upload cannot be resumed with Content-Range; send %q whole", raw)
	case encoding != "" && encoding != "identity":
		return o, fmt.Errorf("the Content-Encoding %q is not understood; send the file as it is", encoding)
	case r.ContentLength == 0 && r.Header.Get("Content-Length") == "":
		return o, fmt.Errorf("the upload of %q has neither a Content-Length nor a chunked body", raw)
	}
	if o.Name, err = name.Parse(raw); err != nil {
		return o, err
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return o, err
	}
	for key, values := range query {
		if len(values) > 1 {
			return o, fmt.Errorf("the option %q is given twice", key)
		}
		if err := setOption(&o, key, values[0]); err != nil {
			return o, fmt.Errorf("the option %q: %w", key, err)
		}
	}
	return o, nil
}

func setOption(o *client.PutOptions, key, value string) (err error) {
	switch key {
	case "sha256":
		o.SHA256, err = manifest.ParseDigest(value)
	case "base":
		o.Base, err = name.Parse(value)
	case "expire":
		if o.Expire, err = units.ParseDuration(value); err == nil && o.Expire <= 0 {
			err = fmt.Errorf("%q is not above zero", value)
		}
	case "privacy":
		var known bool
		o.Privacy, known = map[string]pb.Privacy{"private": pb.Privacy_PRIVACY_PRIVATE, "public": pb.Privacy_PRIVACY_PUBLIC}[value]
		if !known {
			err = fmt.Errorf("%q is neither private nor public", value)
		}
	default:
		err = errors.New("the options are sha256, base, expire and privacy")
	}
	return err
}

func describe(n name.Path, r *client.Receipt) *receiptJSON {
	o := r.Outcome
	out := &receiptJSON{
		Name: n, Release: o.Event.Subject, Version: o.Event.Version, Size: r.Size, SHA256: r.SHA256.String(), Reused: r.Reused,
		NewBytes: r.NewBytes, Private: o.Private, Unconfirmed: append([]string{}, o.Unconfirmed...), RequestID: r.RequestID,
	}
	if !o.Private {
		out.URL, out.VersionedURL = o.BaseUrl+link.Live(n), o.BaseUrl+link.Versioned(n, cluster.Version(out.Version))
	}
	return out
}
