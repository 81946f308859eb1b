package coordinator

import (
	"context"
	"slices"

	"spate/internal/block"
	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/inventory"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/proto/pb"
)

// reach finds which bytes of refs the caller's upload may point into, looking
// no further once enough is true. It returns nil if that is all of them.
//
// A chunk can also hold bytes of a release outside the caller's prefix, when a
// wider token reused part of it. So a token with a prefix reaches only the bytes
// that the upload's bases use.
func (c *coordinator) reach(
	ctx context.Context, s *catalog.State, u *pb.Upload, refs []chunk.Ref, enough func(manifest.Usage) bool,
) (manifest.Usage, error) {
	if callerOf(ctx).prefix() == "" {
		return nil, nil
	}
	usage := manifest.NewUsage(refs)
	usage.AddWhole(s.UploadChunks(cluster.ContentID(u.Id)))
	usage.AddWhole(triedChunks(s, u))
	for _, base := range u.Bases {
		v := baseVersion(s, base)
		if v == nil {
			continue
		}
		if enough(usage) {
			break
		}
		listed, err := c.baseChunks(ctx, s, base)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(listed, usage.Partial) {
			continue
		}
		m, err := c.passingManifest(ctx, s, v)
		if err != nil {
			return nil, err
		}
		usage.Add(m)
	}
	return usage, nil
}

// passingManifest reads a manifest that is needed only for a moment. Several
// large ones would add up in the cache, which has the live ones anyway.
func (c *coordinator) passingManifest(ctx context.Context, s *catalog.State, v *pb.Version) (*manifest.Manifest, error) {
	if s.Live(name.Path(v.Release)) == v {
		return c.Content.Manifest(ctx, v)
	}
	return inventory.ReadManifest(v.Content, c.Content.Reader(ctx))
}

// blocksWithin returns the part of a chunk's block list that is in reach, and
// whether the chunk is then worth offering.
func (c *coordinator) blocksWithin(reach manifest.Usage, ref chunk.Ref) ([]byte, bool) {
	list := c.Store.Blocks(ref.ID)
	if !reach.Partial(ref) {
		return list, true
	}
	all, _ := block.Decode(list, ref.Size) // A bad list costs only reuse.
	var parts []block.Part
	for _, p := range all {
		for run := range reach[ref.ID].Within(manifest.Span{Start: p.Offset, End: p.End()}) {
			parts = append(parts, p.Cut(run.Start, run.End))
		}
	}
	return block.Encode(parts[:min(len(parts), block.MaxParts)]), len(parts) > 0
}
