package main

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/client"
	"spate/proto/pb"
)

const (
	// completeWithin keeps a shell from hanging on a cluster that is away.
	completeWithin = 2 * time.Second
	maxCompletions = 200
)

// choices lists what the cluster has for an argument that starts as typed. It may
// list more, which is left out.
type choices func(ctx context.Context, c *client.Client, typed string) ([]string, error)

// localFile stands for an argument that the shell completes by itself.
var localFile choices

// completeOperands teaches the shell each command's arguments, in order.
func (a *app) completeOperands(root *cobra.Command) {
	operands := map[string][]choices{
		"dev": {localFile}, "put": {localFile, publishedNames}, "get": {publishedNames, localFile},
		"ls": {publishedNames}, "versions": {publishedNames}, "promote": {publishedNames}, "rollback": {publishedNames},
		"rm": {publishedNames}, "sign": {publishedNames}, "status": {publishedNames}, "where": {noChoices, publishedNames},
		"token revoke": {tokenIDs}, "member drain": {memberNames}, "member undrain": {memberNames}, "member rm": {memberNames},
		"route add": {idcNames, idcNames}, "route rm": {idcNames, idcNames},
		"iplib import": {localFile}, "iplib rm": {importNames}, "config get": {settingKeys}, "config set": {settingKeys},
		"backup": {localFile}, "restore": {localFile},
	}
	for pending := slices.Clone(root.Commands()); len(pending) > 0; pending = pending[1:] {
		cmd := pending[0]
		pending = append(pending, cmd.Commands()...)
		cmd.ValidArgsFunction = a.completer(operands[strings.TrimPrefix(cmd.CommandPath(), "spate ")])
	}
}

func (a *app) completer(operands []choices) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		directive := cobra.ShellCompDirectiveNoFileComp
		switch {
		case len(args) >= len(operands):
			return nil, directive
		case operands[len(args)] == nil:
			return nil, cobra.ShellCompDirectiveDefault
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completeWithin)
		defer cancel()
		var found []string
		// Running the command will say what is wrong with the token or the cluster.
		_ = a.connected(ctx, func(c *client.Client) (err error) {
			found, err = operands[len(args)](ctx, c, typed)
			return err
		})
		// Bash expands the words that it is offered, and anyone may have named these.
		found = slices.DeleteFunc(found, func(s string) bool { return !strings.HasPrefix(s, typed) || word(s) != s })
		if slices.ContainsFunc(found, func(s string) bool { return strings.HasSuffix(s, "/") }) {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
		return found, directive
	}
}

func noChoices(context.Context, *client.Client, string) ([]string, error) { return nil, nil }

// publishedNames completes one segment of a release's name, or of a path in a tree.
func publishedNames(ctx context.Context, c *client.Client, typed string) (names []string, err error) {
	const highest = string(unicode.MaxRune)
	folder := typed[:strings.LastIndexByte(typed, '/')+1]
	req := &pb.ListRequest{Prefix: folder, Limit: 1}
	if last, size := utf8.DecodeLastRuneInString(typed); size > 0 {
		req.After = typed[:len(typed)-size] + string(last-1) + highest
	}
	for len(names) < maxCompletions {
		page, err := c.Publisher.List(ctx, req)
		if err != nil || len(page.Entries) == 0 || !strings.HasPrefix(page.Entries[0].Name, typed) {
			return names, err
		}
		next := page.Entries[0].Name
		req.After = next
		if slash := strings.IndexByte(next[len(folder):], '/'); slash >= 0 {
			next = next[:len(folder)+slash+1]
			req.After = next + highest
		}
		names = append(names, next)
	}
	return names, nil
}

func memberNames(ctx context.Context, c *client.Client, _ string) ([]string, error) {
	r, err := c.Admin.Status(ctx, &emptypb.Empty{})
	return each(r.GetMembers(), func(m *pb.MemberStatus) string { return m.GetMember().GetProfile().GetName() }), err
}

func idcNames(ctx context.Context, c *client.Client, _ string) ([]string, error) {
	r, err := c.Admin.Status(ctx, &emptypb.Empty{})
	return each(r.GetIdcs(), (*pb.IDCStatus).GetIdc), err
}

func tokenIDs(ctx context.Context, c *client.Client, _ string) ([]string, error) {
	r, err := c.Admin.ListTokens(ctx, &emptypb.Empty{})
	return each(r.GetTokens(), (*pb.Token).GetId), err
}

func importNames(ctx context.Context, c *client.Client, _ string) ([]string, error) {
	r, err := c.Admin.ListIPSources(ctx, &emptypb.Empty{})
	imports := slices.DeleteFunc(r.GetSources(), func(s *pb.IPSource) bool { return s.ImportedAt == nil })
	return each(imports, (*pb.IPSource).GetName), err
}

func settingKeys(ctx context.Context, c *client.Client, _ string) ([]string, error) {
	r, err := c.Admin.GetConfig(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	keys := each(r.Settings, (*pb.Setting).GetKey)
	idcs, err := idcNames(ctx, c, "")
	for _, idc := range idcs {
		keys = append(keys, "idc."+idc+".rate", "idc."+idc+".uplink")
	}
	slices.Sort(keys)
	return slices.Compact(keys), err
}
