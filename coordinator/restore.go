package coordinator

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"spate/coordinator/consensus"
	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/internal/inventory"
	"spate/internal/manifest"
	"spate/internal/store"
	"spate/proto/pb"
)

var errCutShort = errors.New("the backup is cut short or damaged")

// Restored sums up a restore.
type Restored struct {
	Releases, Chunks int
	Tokens           []*pb.Token // still valid, even if revoked after the backup
	Epoch            uint64
}

// Restore makes dataDir the only coordinator of the cluster in a backup. A
// restore that failed can be run again on the same directory.
func Restore(ctx context.Context, archive io.Reader, dataDir string, log *slog.Logger) (_ *Restored, err error) {
	r := tar.NewReader(archive)
	pages, err := readHead(r)
	if err != nil {
		return nil, err
	}
	d, err := daemon.OpenData(dataDir, cluster.Coordinator, 0, log)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	if d.Identity.Enrolled() && restoring.check(d) == nil {
		return nil, fmt.Errorf("%s belongs to a coordinator already; restore into an empty directory", dataDir)
	}
	if err := restoring.begin(d); err != nil {
		return nil, err
	}
	if err := restoreChunks(ctx, r, d.Store, sha256.Sum256(pages)); err != nil {
		return nil, err
	}
	s, _, err := fsm.ReadState(bytes.NewReader(pages))
	if err != nil {
		return nil, err
	}
	restored := &Restored{Tokens: validTokens(s)}
	if restored.Chunks, err = checkWhole(s, d.Store); err != nil {
		return nil, err
	}
	if err := adopt(d, s); err != nil {
		return nil, err
	}
	s = d.Catalog.State()
	restored.Epoch = s.Cluster().Epoch
	for release := range s.Releases("", "") {
		if release.Live != 0 {
			restored.Releases++
		}
	}
	return restored, restoring.end(d)
}

// readHead checks the stamp and returns the catalog's pages.
func readHead(r *tar.Reader) ([]byte, error) {
	if header, err := r.Next(); err != nil || header.Name != backupStampEntry {
		return nil, errors.New("this is not a backup made by `spate backup`")
	}
	if stamp, _ := io.ReadAll(io.LimitReader(r, 64)); string(stamp) != backupStamp {
		return nil, fmt.Errorf("the backup has %q, and this version of Spate reads %q", bytes.TrimSpace(stamp), strings.TrimSpace(backupStamp))
	}
	if header, err := r.Next(); err != nil || header.Name != backupCatalogEntry {
		return nil, errCutShort
	}
	pages, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errCutShort, err)
	}
	return pages, nil
}

func restoreChunks(ctx context.Context, r *tar.Reader, into *store.Store, catalogSum [sha256.Size]byte) error {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(min(runtime.GOMAXPROCS(0)+1, 8))
	var blocks []byte
	for ctx.Err() == nil {
		header, err := r.Next()
		if err != nil || header.Size > 4*chunk.MaxSize {
			return errors.Join(errCutShort, writers.Wait())
		}
		data := make([]byte, header.Size)
		if _, err := io.ReadFull(r, data); err != nil {
			return errors.Join(errCutShort, writers.Wait())
		}
		switch id, isChunk := strings.CutPrefix(header.Name, backupChunksDir); {
		case isChunk:
			extras := store.Extras{Blocks: blocks}
			blocks = nil
			writers.Go(func() error {
				ref := chunk.Sum(data)
				if ref.ID.String() != id {
					return fmt.Errorf("the backup is damaged: chunk %.12s: %w", id, chunk.ErrCorrupt)
				}
				return into.Put(ref, data, extras)
			})
		case strings.HasPrefix(header.Name, backupBlocksDir):
			blocks = data
		case header.Name == backupEndEntry && bytes.Equal(data, catalogSum[:]):
			return writers.Wait()
		default:
			return errors.Join(errCutShort, writers.Wait())
		}
	}
	return cmp.Or(writers.Wait(), context.Cause(ctx))
}

// checkWhole counts the chunks that s names, and fails if one is not stored.
func checkWhole(s *catalog.State, chunks *store.Store) (int, error) {
	refs, err := keptChunks(s, func(v *pb.Version) ([]chunk.Ref, error) {
		m, err := inventory.ReadManifest(v.Content, func(ref chunk.Ref, p []byte) error { return chunks.ReadAt(ref.ID, p, 0) })
		return cmp.Or(m, new(manifest.Manifest)).Chunks, err
	})
	for _, ref := range refs {
		if !chunks.Has(ref.ID) {
			return 0, fmt.Errorf("the backup lacks chunk %s", ref.ID.Short())
		}
	}
	return len(refs), err
}

// adopt gives the data directory a certificate, a new admin token, and a raft
// group of its own that starts from s.
func adopt(d *daemon.Data, s *catalog.State) error {
	ca, err := authority(s)
	if err != nil {
		return err
	}
	admin, err := writePendingToken(d, ca)
	if err != nil {
		return err
	}
	if err := certify(d.Identity, ca); err != nil {
		return err
	}
	d.Catalog.Replace(fsm.NewEpoch(s, d.Identity.ID(), time.Now(), "restored from a backup", adminRecord(admin)), 1)
	return consensus.Seed(d.Dir.Path(), d.Identity.ID(), fsm.Machine{Replica: d.Catalog})
}
