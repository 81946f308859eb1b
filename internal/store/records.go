package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"spate/internal/atomicfile"
	"spate/internal/boltfile"
	"spate/internal/chunk"
)

const (
	chunkDir  = "chunks"
	packedDir = "zstd"
	tempDir   = "tmp"

	chunkBucket boltfile.Bucket = "chunks"
	blockBucket boltfile.Bucket = "blocks"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// record is what the database says of a chunk, in this layout, big-endian.
type record struct {
	Ref chunk.Ref
	// CRC is taken from bytes that passed their MD5. It finds disk faults as
	// well, and is fast enough to check while a downloader waits.
	CRC       uint32
	Plain     bool  // known not to shrink
	KeepUntil int64 // Unix time
}

func putRecord(tx boltfile.Tx, r record) error {
	value, err := binary.Append(nil, binary.BigEndian, r)
	if err != nil {
		return err
	}
	return tx.Put(chunkBucket, r.Ref.ID[:], value)
}

func putRecords(tx boltfile.Tx, records []record) (err error) {
	for _, r := range records {
		err = errors.Join(err, putRecord(tx, r))
	}
	return err
}

// note brings the database in line with the files. The files are the truth and
// the next Open reads them, so a full disk or a damaged database stops nothing.
func (s *Store) note(change func(boltfile.Tx) error) {
	if err := s.db.Update(change); err != nil {
		s.log.Warn("cannot update the records of chunks; the next start will", "err", err)
	}
}

// record writes the records of new chunks. Nothing waits for it, since Open
// adopts a chunk that has none.
func (s *Store) record() {
	// Read inside the transaction, so that they cannot overwrite newer ones.
	s.note(func(tx boltfile.Tx) error {
		s.mu.Lock()
		var records []record
		for _, id := range s.unrecorded {
			if e := s.chunks[id]; e != nil {
				records = append(records, e.record)
			}
		}
		s.unrecorded = nil
		s.mu.Unlock()
		return putRecords(tx, records)
	})
}

func (s *Store) makeDirs() error {
	if err := os.RemoveAll(filepath.Join(s.dir, tempDir)); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(s.dir, 0o700), s.mendDirs(), atomicfile.SyncDir(s.dir))
}

// mendDirs makes those of the store's directories that are missing.
func (s *Store) mendDirs() error {
	for _, dir := range []string{chunkDir, packedDir, tempDir} {
		err := os.Mkdir(filepath.Join(s.dir, dir), 0o700)
		if err == nil {
			err = atomicfile.SyncDir(s.dir)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (s *Store) loadRecords(tx boltfile.Tx) error {
	s.chunks = map[chunk.ID]*entry{}
	now := time.Now()
	return tx.Each(chunkBucket, func(_, value []byte) error {
		e := &entry{since: now}
		_, err := binary.Decode(value, binary.BigEndian, &e.record)
		s.chunks[e.Ref.ID] = e
		return err
	})
}

// reconcile makes the records agree with the files: a record without a file is
// dropped, and a file without a record is checked against its name and adopted.
func (s *Store) reconcile() error {
	files, err := s.listFiles()
	if err != nil {
		return err
	}
	var gone, unknown []chunk.ID
	for id, e := range s.chunks {
		if files[id] {
			s.stored += int64(e.Ref.Size)
			continue
		}
		gone = append(gone, id)
		delete(s.chunks, id)
	}
	for id := range files {
		if s.chunks[id] == nil {
			unknown = append(unknown, id)
		}
	}
	if len(unknown) > 0 {
		s.log.Info("checking chunks that have no record", "chunks", len(unknown))
	}
	for batch := range slices.Chunk(unknown, 256) {
		if err := s.adopt(batch); err != nil {
			return err
		}
	}
	if len(gone) == 0 {
		return nil
	}
	s.note(func(tx boltfile.Tx) (err error) {
		for _, id := range gone {
			err = errors.Join(err, tx.Delete(chunkBucket, id[:]), os.RemoveAll(s.packedPath(id)))
		}
		return err
	})
	return nil
}

func (s *Store) listFiles() (map[chunk.ID]bool, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, chunkDir))
	files := make(map[chunk.ID]bool, len(entries))
	for _, file := range entries {
		if id, err := chunk.ParseID(file.Name()); err == nil {
			files[id] = true
		}
	}
	return files, err
}

func (s *Store) adopt(ids []chunk.ID) error {
	records := make([]record, len(ids))
	var readers errgroup.Group
	readers.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for i, id := range ids {
		readers.Go(func() error {
			buf := chunk.GetBuffer()
			defer chunk.PutBuffer(buf)
			data, err := readFile(s.path(id), buf)
			if ref := chunk.Sum(data); err == nil && ref.ID == id {
				records[i] = record{Ref: ref, CRC: crc32.Checksum(data, castagnoli)}
				return nil
			}
			s.log.Warn("dropping a bad chunk", "chunk", id.Short(), "err", err)
			return os.Remove(s.path(id))
		})
	}
	if err := errors.Join(readers.Wait(), atomicfile.SyncDir(filepath.Join(s.dir, chunkDir))); err != nil {
		return err
	}
	records = slices.DeleteFunc(records, func(r record) bool { return r.Ref.Size == 0 })
	for _, r := range records {
		s.chunks[r.Ref.ID] = &entry{record: r, since: time.Now()}
		s.stored += int64(r.Ref.Size)
	}
	s.note(func(tx boltfile.Tx) error { return putRecords(tx, records) })
	return nil
}

// KeepAll marks every stored chunk as not to be collected before until.
func (s *Store) KeepAll(until time.Time) error {
	s.mu.Lock()
	records := make([]record, 0, len(s.chunks))
	for _, e := range s.chunks {
		e.KeepUntil = until.Unix()
		records = append(records, e.record)
	}
	s.mu.Unlock()
	return s.db.Update(func(tx boltfile.Tx) error { return putRecords(tx, records) })
}

// Blocks returns the block list that came with a chunk, or nil. The list only
// saves traffic, so one that cannot be read counts as none.
func (s *Store) Blocks(id chunk.ID) (blocks []byte) {
	_ = s.db.View(func(tx boltfile.Tx) error {
		value, err := tx.Get(blockBucket, id[:])
		blocks = slices.Clone(value)
		return err
	})
	return blocks
}
