package coordinator

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/types/known/emptypb"

	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/proto/pb"
)

// A backup is a tar archive with these entries, in this order. Each chunk
// follows its block list, if it has one. The last entry is the SHA-256 of the
// catalog, and shows that the archive is whole.
const (
	backupStampEntry   = "spate-backup"
	backupCatalogEntry = "catalog"
	backupBlocksDir    = "blocks/"
	backupChunksDir    = "chunks/"
	backupEndEntry     = "end"

	backupStamp = "format 1\n"
	frameSize   = 512 << 10
)

type frameWriter struct{ stream pb.Admin_BackupServer }

func (w frameWriter) Write(p []byte) (int, error) {
	for data := range slices.Chunk(p, frameSize) {
		if err := w.stream.Send(&pb.BackupFrame{Data: data}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Backup writes the catalog of one moment, and every chunk that it names. Puts
// go on meanwhile, but no chunk is deleted from this coordinator.
func (a adminAPI) Backup(_ *emptypb.Empty, stream pb.Admin_BackupServer) error {
	ctx := stream.Context()
	defer a.Inventory.Pause()()
	if err := a.raft.Verify(ctx); err != nil {
		return a.notLeader()
	}
	s := a.Catalog.State()
	refs, err := keptChunks(s, func(v *pb.Version) ([]chunk.Ref, error) {
		return a.baseChunks(ctx, s, &pb.Base{Id: v.Id, Release: v.Release, Number: v.Number})
	})
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(frameWriter{stream}, frameSize)
	if err := a.writeBackup(ctx, tar.NewWriter(out), s, refs); err != nil {
		return err
	}
	a.Log.Info("made a backup", "seq", s.Seq(), "chunks", len(refs), "actor", callerOf(ctx).token.Id)
	return out.Flush()
}

// keptChunks lists, once each, the chunks of all versions and IP imports.
func keptChunks(s *catalog.State, listed func(*pb.Version) ([]chunk.Ref, error)) (all []chunk.Ref, err error) {
	seen := map[chunk.ID]bool{}
	add := func(refs []chunk.Ref) {
		for _, ref := range refs {
			if !seen[ref.ID] {
				seen[ref.ID] = true
				all = append(all, ref)
			}
		}
	}
	for source := range s.IPSources() {
		add(catalog.Refs(source.Chunks))
	}
	for v := range s.AllVersions() {
		if v.Purged {
			continue
		}
		refs, err := listed(v)
		if err != nil {
			return nil, fmt.Errorf("version %d of %q: %w", v.Number, v.Release, err)
		}
		add(catalog.Refs(v.Content.Chunks))
		add(refs)
	}
	return all, nil
}

func (a adminAPI) writeBackup(ctx context.Context, archive *tar.Writer, s *catalog.State, refs []chunk.Ref) error {
	var pages bytes.Buffer
	if err := fsm.WriteState(&pages, s, 0); err != nil {
		return err
	}
	sum := sha256.Sum256(pages.Bytes())
	add := func(name string, data []byte) error {
		return addEntry(archive, name, int64(len(data)), bytes.NewReader(data), nil)
	}
	if err := errors.Join(add(backupStampEntry, []byte(backupStamp)), add(backupCatalogEntry, pages.Bytes())); err != nil {
		return err
	}
	buf := make([]byte, frameSize)
	for _, ref := range refs {
		if blocks := a.Store.Blocks(ref.ID); blocks != nil {
			if err := add(backupBlocksDir+ref.ID.String(), blocks); err != nil {
				return err
			}
		}
		h, err := a.Content.Open(ctx, ref)
		if err != nil {
			return err
		}
		err = addEntry(archive, backupChunksDir+ref.ID.String(), h.Size, io.NewSectionReader(h.File, 0, h.Size), buf)
		h.Release()
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
	}
	return errors.Join(add(backupEndEntry, sum[:]), archive.Close())
}

func addEntry(archive *tar.Writer, name string, size int64, data io.Reader, buf []byte) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600}); err != nil {
		return err
	}
	_, err := io.CopyBuffer(archive, data, buf)
	return err
}
