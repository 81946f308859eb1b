package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/client"
	"spate/iplib"
	"spate/proto/pb"
)

type importJSON struct {
	changeJSON
	Ranges int64       `json:"ranges"`
	Taken  []takenJSON `json:"taken"`
}

type takenJSON struct {
	From string      `json:"from"`
	IPv4 uint64      `json:"ipv4"`
	IPv6 json.Number `json:"ipv6"`
}

type ipSourceJSON struct {
	Name       string     `json:"name"`
	Ranges     int64      `json:"ranges"`
	ImportedAt *time.Time `json:"imported_at"`
}

func (a *app) iplibCommand() *cobra.Command {
	return family("iplib", "Teach the cluster which addresses belong to which carrier and region",
		a.iplibImportCommand(),
		a.reports(a.calls(&cobra.Command{
			Use:     "ls",
			Short:   "List the sources; a later one beats an earlier one",
			Example: "  spate iplib ls",
			Args:    operands(0, 0),
		}, a.listIPSources)),
		a.reports(a.calls(&cobra.Command{
			Use:     "rm NAME",
			Short:   "Remove an import",
			Example: "  spate iplib rm telecom.txt",
			Args:    operands(1, 1),
		}, a.removeIPSource)),
	)
}

func (a *app) iplibImportCommand() *cobra.Command {
	var opts iplib.Options
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Import a list of ranges or a MaxMind database",
		Long: `Import a text list of ranges or an mmdb file. It is named after FILE's base name, replaces
an import of that name, and beats all earlier ones. One bad line imports nothing.`,
		Example: `  spate iplib import telecom.txt --carrier telecom
  spate iplib import GeoLite2-City.mmdb
  spate iplib import ranges.txt --encoding gb18030`,
		Args: operands(1, 1),
	}
	cmd.Flags().Var(parsed(&opts.Carrier, "", iplib.ParseCarrier), "carrier", "`NAME` of the carrier, for a list that names none")
	cmd.Flags().StringVar(&opts.Encoding, "encoding", "", "`NAME` of the text's encoding, such as gb18030 (default UTF-8)")
	offer(cmd, "carrier", knownCarriers...)
	return a.reports(a.calls(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		source, err := readIPSource(args[0], opts)
		if err != nil {
			return err
		}
		name := filepath.Base(args[0])
		r, err := c.ImportIPSource(ctx, name, source.Encode())
		if err != nil {
			return err
		}
		result := importJSON{changeOf(r.Outcome), r.Ranges, each(r.Taken, func(t *pb.TakenAddresses) takenJSON {
			return takenJSON{t.From, t.Ipv4, json.Number(t.Ipv6)}
		})}
		return report(a, result, func() {
			a.say("Imported %s: %s.", name, count(r.Ranges, "range"))
			for _, t := range result.Taken {
				a.say("  It takes %d IPv4 and %s IPv6 addresses from %s.", t.IPv4, t.IPv6, t.From)
			}
			a.sayUnconfirmed(result.Unconfirmed)
		})
	}))
}

func readIPSource(path string, opts iplib.Options) (*iplib.Source, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, iplib.MaxFileSize+1)) // Parse refuses that much.
	if err != nil {
		return nil, err
	}
	source, err := iplib.Parse(data, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return source, nil
}

func (a *app) listIPSources(ctx context.Context, c *client.Client, _ []string) error {
	r, err := c.Admin.ListIPSources(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	sources := each(r.Sources, func(s *pb.IPSource) ipSourceJSON { return ipSourceJSON{s.Name, s.Ranges, timeOf(s.ImportedAt)} })
	return report(a, sources, func() {
		a.table(tableOf(sources, func(s ipSourceJSON) []string {
			return []string{s.Name, number(s.Ranges), clock(s.ImportedAt)}
		}, "NAME", ">RANGES", "IMPORTED"))
	})
}

func (a *app) removeIPSource(ctx context.Context, c *client.Client, args []string) error {
	name := filepath.Base(args[0]) // as at the import, so that its FILE will do
	o, err := c.Admin.RemoveIPSource(ctx, &pb.RemoveIPSourceRequest{Name: name})
	if err != nil {
		return err
	}
	return a.changed(o, "Removed the import %s.", name)
}
