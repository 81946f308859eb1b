package download

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	pieceSize = 4 << 20 // the most that one request asks for
	countSize = 4
)

// partial is a large file on its way: its bytes so far, and beside them a
// journal of how many bytes of each piece are there. A count is written after
// its bytes, so a killed process leaves a true journal. Neither is synced: what
// a power cut spoils fails the SHA-256 and is fetched again.
type partial struct {
	target
	data, journal *os.File
	header        []byte   // starts the journal: its format, and what it is for
	held          []uint32 // for each piece, when it was opened
}

// openPartial resumes t, or starts it afresh if what is there is for other
// content, in another format, or damaged.
func openPartial(t target) (_ *partial, err error) {
	p := &partial{
		target: t,
		header: fmt.Appendf(nil, "spate partial 1 %x %d %t\n", t.sum, t.size, t.executable),
		held:   make([]uint32, (t.size+pieceSize-1)/pieceSize),
	}
	if p.resume() {
		return p, nil
	}
	p.close()
	clear(p.held)
	if p.journal, err = t.create(p.journalName()); err != nil {
		return nil, err
	}
	if p.data, err = t.create(t.partName()); err == nil {
		_, err = p.journal.Write(append(p.header, make([]byte, countSize*len(p.held))...))
		err = errors.Join(err, p.data.Truncate(t.size))
	}
	if err != nil {
		p.discard()
		return nil, err
	}
	return p, nil
}

func (t target) journalName() string { return t.partName() + "-log" }

func (t target) removePartial() {
	_ = t.dir.Remove(t.journalName())
	_ = t.dir.Remove(t.partName())
}

func (p *partial) resume() bool {
	p.data = p.reopen(p.partName(), p.size)
	p.journal = p.reopen(p.journalName(), int64(len(p.header)+countSize*len(p.held)))
	if p.data == nil || p.journal == nil {
		return false
	}
	journal, err := io.ReadAll(p.journal)
	counts, ok := bytes.CutPrefix(journal, p.header)
	if err != nil || !ok {
		return false
	}
	if _, err := binary.Decode(counts, binary.BigEndian, p.held); err != nil {
		return false
	}
	for i, held := range p.held {
		if from, to := p.piece(i); int64(held) > to-from {
			return false
		}
	}
	return true
}

// reopen returns nil unless name is a plain file of the given size.
func (p *partial) reopen(name string, size int64) *os.File {
	if info, err := p.dir.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() != size {
		return nil
	}
	f, _ := p.dir.OpenFile(name, os.O_RDWR, 0)
	return f
}

func (p *partial) piece(i int) (from, to int64) {
	from = int64(i) * pieceSize
	return from, min(from+pieceSize, p.size)
}

// write stores the next bytes of one piece.
func (p *partial) write(b []byte, at int64) error {
	if _, err := p.data.WriteAt(b, at); err != nil {
		return err
	}
	count := binary.BigEndian.AppendUint32(nil, uint32(at%pieceSize)+uint32(len(b)))
	_, err := p.journal.WriteAt(count, int64(len(p.header))+countSize*(at/pieceSize))
	return err
}

func (p *partial) commit() error {
	if err := p.finish(p.data); err != nil {
		return err
	}
	p.close()
	return p.dir.Remove(p.journalName())
}

func (p *partial) discard() {
	p.close()
	p.removePartial()
}

// close may be called again, and with files that were never opened.
func (p *partial) close() {
	_ = p.data.Close()
	_ = p.journal.Close()
}
