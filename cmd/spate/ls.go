package main

import (
	"context"
	"encoding/hex"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

type entryJSON struct {
	Name     string     `json:"name"`
	Version  uint64     `json:"version"`
	Live     bool       `json:"live"`
	Tree     bool       `json:"tree"`
	Private  bool       `json:"private"`
	Files    int64      `json:"files"`
	Size     int64      `json:"size"`
	SHA256   string     `json:"sha256"`
	Modified *time.Time `json:"modified"`
	URL      string     `json:"url"`
}

func (a *app) lsCommand() *cobra.Command {
	return a.reports(a.calls(&cobra.Command{
		Use:   "ls [PREFIX]",
		Short: "List releases, or the files of a tree",
		Long: `List the releases under PREFIX, which matches whole path segments. When PREFIX is a tree
or a directory in one, list its live files. A tree's name ends in a slash.`,
		Example: "  spate ls\n  spate ls games/patch/maps --json",
		Args:    operands(0, 1),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		prefix, err := name.ParsePrefix(optional(args, 0))
		if err != nil {
			return exitError{exitUsage, err}
		}
		entries, err := listWithin(ctx, c, prefix)
		if err != nil {
			return err
		}
		return report(a, entries, func() {
			listing(a, entries, "Nothing is published under /"+string(prefix), entryJSON.row,
				">VERSION", "STATE", ">FILES", ">SIZE", "MODIFIED", "NAME")
		})
	}))
}

// listWithin matches whole segments, where the cluster matches any start of a name.
func listWithin(ctx context.Context, c *client.Client, prefix name.Path) ([]entryJSON, error) {
	entries := []entryJSON{}
	gather := func(req *pb.ListRequest) (next string, err error) {
		page, err := c.Publisher.List(ctx, req)
		for _, e := range page.GetEntries() {
			if name.Path(e.Name).Within(prefix) {
				entries = append(entries, entryOf(e, page.BaseUrl))
			}
		}
		return page.GetNext(), err
	}
	var err error
	for req := (&pb.ListRequest{Prefix: string(prefix) + "/"}); ; {
		if req.After, err = gather(req); err != nil || req.After == "" {
			break
		}
	}
	if err == nil && len(entries) == 0 { // It may be a release itself, which sorts first.
		_, err = gather(&pb.ListRequest{Prefix: string(prefix), Limit: 1})
	}
	return entries, err
}

func entryOf(e *pb.ListEntry, base string) entryJSON {
	entry := entryJSON{
		Name: e.Name, Version: e.Version, Live: e.Live, Tree: e.Tree, Private: e.Private,
		Files: e.Files, Size: e.Size, SHA256: hex.EncodeToString(e.Sha256), Modified: timeOf(e.Modified),
	}
	if e.Live && !e.Private {
		entry.URL = urlsOf(base, name.Path(e.Name), cluster.Version(e.Version), e.Tree).URL
	}
	return entry
}

func (e entryJSON) row() []string {
	state := []string{"staged"}
	if e.Live {
		state[0] = "live"
	}
	if e.Private {
		state = append(state, "private")
	}
	if e.Tree {
		e.Name += "/"
	}
	return []string{number(e.Version), strings.Join(state, ","), number(e.Files), size(e.Size), clock(e.Modified), e.Name}
}
