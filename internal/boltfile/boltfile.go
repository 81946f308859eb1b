// Package boltfile is a bbolt database whose contents can be rebuilt from
// elsewhere. Every value has a checksum, and a damaged file is started afresh.
package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Bucket names a set of keys.
type Bucket string

const formatBucket Bucket = "format"

const format = 1

var (
	formatKey  = []byte("version")
	errNewer   = errors.New("it was written by a newer version of Spate")
	errDamaged = errors.New("damaged database")
	errValue   = errors.New("a value fails its checksum")
)

// notDamage is the failures that say nothing against the file's contents.
var notDamage = []error{
	errNewer, bolterrors.ErrTimeout, fs.ErrPermission, fs.ErrNotExist,
	syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS, syscall.EMFILE, syscall.ENFILE,
}

// DB is an open database.
type DB struct{ db *bbolt.DB }

// Open opens or creates the database and calls load to read it. If the file is
// damaged, or load fails, the file is replaced and load is called again.
func Open(path string, log *slog.Logger, load func(Tx) error) (*DB, error) {
	db, err := open(path, load)
	if err != nil && !slices.ContainsFunc(notDamage, func(cause error) bool { return errors.Is(err, cause) }) {
		log.Warn("rebuilding a damaged database", "path", path, "err", err)
		if err = os.RemoveAll(path); err == nil {
			db, err = open(path, load)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

func open(path string, load func(Tx) error) (*DB, error) {
	db := new(DB)
	err := guarded(func() (err error) {
		db.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, FreelistType: bbolt.FreelistMapType})
		return err
	})
	if err != nil {
		return nil, err
	}
	// Small steps of growth fit in the room that chunks leave free.
	db.db.AllocSize = 1 << 20
	// The write also tries out the list of free pages, which reading does not.
	loaded := false
	err = db.Update(func(tx Tx) error {
		stamp, err := tx.Get(formatBucket, formatKey)
		if err != nil {
			return err
		}
		if len(stamp) > 0 && stamp[0] > format {
			return errNewer
		}
		if err := load(tx); err != nil {
			return err
		}
		loaded = true
		return tx.Put(formatBucket, formatKey, []byte{format})
	})
	if err != nil && (!loaded || !errors.Is(err, syscall.ENOSPC)) { // a full disk can still be read
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// guarded turns what bbolt does on a damaged page, a panic or a read outside
// the mapping, into an error.
func guarded(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v", errDamaged, r)
		}
	}()
	return f()
}

// Update runs f in a transaction that is durable when Update returns. If it
// meets damage that Open did not, the next Open starts afresh.
func (d *DB) Update(f func(Tx) error) error {
	err := guarded(func() error { return d.db.Update(func(tx *bbolt.Tx) error { return f(Tx{tx}) }) })
	if errors.Is(err, errDamaged) {
		_ = os.Remove(d.db.Path()) // Where it stays, it does no more harm than now.
	}
	return err
}

// View runs f in a read-only transaction.
func (d *DB) View(f func(Tx) error) error {
	return guarded(func() error { return d.db.View(func(tx *bbolt.Tx) error { return f(Tx{tx}) }) })
}

// Close closes the database.
func (d *DB) Close() error { return d.db.Close() }

// Tx is a transaction. The slices that it gives out die with it.
type Tx struct{ tx *bbolt.Tx }

// Get returns nil for a key that is not there.
func (t Tx) Get(b Bucket, key []byte) ([]byte, error) {
	if bucket := t.tx.Bucket([]byte(b)); bucket != nil {
		if stored := bucket.Get(key); stored != nil {
			return checked(key, stored)
		}
	}
	return nil, nil
}

// Each calls f for every key in b.
func (t Tx) Each(b Bucket, f func(key, value []byte) error) error {
	bucket := t.tx.Bucket([]byte(b))
	if bucket == nil {
		return nil
	}
	return bucket.ForEach(func(key, stored []byte) error {
		value, err := checked(key, stored)
		if err != nil {
			return err
		}
		return f(key, value)
	})
}

// Put sets a key.
func (t Tx) Put(b Bucket, key, value []byte) error {
	bucket, err := t.tx.CreateBucketIfNotExists([]byte(b))
	if err != nil {
		return err
	}
	return bucket.Put(key, append(binary.BigEndian.AppendUint32(nil, checksum(key, value)), value...))
}

// Delete removes a key if it is there.
func (t Tx) Delete(b Bucket, key []byte) error {
	if bucket := t.tx.Bucket([]byte(b)); bucket != nil {
		return bucket.Delete(key)
	}
	return nil
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

func checked(key, stored []byte) ([]byte, error) {
	if len(stored) < 4 || binary.BigEndian.Uint32(stored) != checksum(key, stored[4:]) {
		return nil, errValue
	}
	return stored[4:], nil
}
