package catalog

import (
	"log/slog"
	"path/filepath"
	"testing"

	"spate/proto/pb"
)

// Removing a release changes all its versions at once. A node that was sent more
// than a message can hold would ask for it again for ever.
func TestChangesTooLargeForAMessageAreNotOffered(t *testing.T) {
	r, err := OpenReplica(filepath.Join(t.TempDir(), "catalog"), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	huge, content := r.State().Edit(), &pb.Content{Inline: make([]byte, 8<<10)}
	for n := range uint64(2100) {
		huge.Put(&pb.Version{Release: "a", Number: n + 1, Content: content})
	}
	r.Apply(huge.Change(), 0)
	small := r.State().Edit()
	small.Put(&pb.Release{Name: "a"})
	r.Apply(small.Change(), 0)

	if _, _, known := r.Since(0); known {
		t.Error("a change of over 16 MiB is offered")
	}
	if _, changes, known := r.Since(1); !known || len(changes) != 1 {
		t.Errorf("after it, %d changes are offered", len(changes))
	}
}
