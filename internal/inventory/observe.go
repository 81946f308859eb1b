package inventory

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

// restoreGrace is how long chunks that a restored catalog does not know are
// kept. They may be the last copies of what was published after the backup.
const restoreGrace = 30 * 24 * time.Hour

func (inv *Inventory) observe(old, next *catalog.State, change *pb.Change) {
	if was := old.Cluster(); was != nil && was.Epoch != next.Cluster().GetEpoch() {
		if err := inv.store.KeepAll(time.Now().Add(restoreGrace)); err != nil {
			inv.log.Error("cannot record which chunks predate the restore", "err", err)
		}
	}
	inv.update(func() {
		var touched []*holding
		for _, r := range change.Delete {
			touched = append(touched, inv.note(r, nil))
		}
		for _, r := range change.Put {
			touched = append(touched, inv.note(r, r))
			// An import that is replaced by one of the same name has no deletion.
			if source := r.GetIpSource(); source != nil {
				if replaced := old.IPSource(source.Name); replaced != nil && replaced.Id != source.Id {
					touched = append(touched, inv.note(catalog.Wrap(replaced), nil))
				}
			}
		}
		for _, h := range touched {
			if h != nil {
				inv.review(h, next)
			}
		}
		inv.addUploaded(change.Put)
	})
}

// note files record, or nil for its deletion, under the holding that key names.
func (inv *Inventory) note(key, record *pb.Record) (h *holding) {
	switch key := key.Kind.(type) {
	case *pb.Record_Upload:
		h = inv.holding(key.Upload.Id)
		if h.upload == nil {
			h.request = key.Upload.RequestId
		}
		h.upload = record.GetUpload()
	case *pb.Record_Version:
		h = inv.holding(key.Version.Id)
		h.version = record.GetVersion()
	case *pb.Record_IpSource:
		h = inv.holding(key.IpSource.Id)
		h.source = record.GetIpSource()
	}
	return h
}

func (inv *Inventory) holding(id uint64) *holding {
	h := inv.holdings[cluster.ContentID(id)]
	if h == nil {
		h = &holding{id: cluster.ContentID(id)}
		inv.holdings[h.id] = h
	}
	return h
}

func (inv *Inventory) addUploaded(records []*pb.Record) {
	for _, r := range records {
		if c := r.GetUploadChunk(); c != nil {
			h := inv.holding(c.Upload)
			h.uploaded = append(h.uploaded, inv.attach(h, catalog.Refs(c.Ref))...)
			inv.settle(h)
		}
	}
}

// review brings h in line with its records.
func (inv *Inventory) review(h *holding, s *catalog.State) {
	defer inv.settle(h)
	if !h.inCatalog() {
		inv.listener.RemoveGroup(h.id)
		delete(inv.unread, h)
		inv.ended[h] = struct{}{}
		return
	}
	h.class = h.classIn(s)
	inv.listener.SetGroup(h.id, h.class)
	var dropped []*want
	if content := h.currentContent(); !proto.Equal(content, h.content) {
		dropped = slices.Concat(h.pieces, h.listed)
		inv.setContent(h, content)
	}
	// Until the manifest is read, only the upload's list says what is needed.
	if _, unread := inv.unread[h]; h.upload == nil && !unread {
		dropped = append(dropped, h.uploaded...)
		h.uploaded = nil
	}
	inv.shed(h, dropped)
}

// shed detaches wants from h, and tells the listener if h now needs less.
func (inv *Inventory) shed(h *holding, wants []*want) {
	if !inv.detach(h, wants) {
		return
	}
	inv.listener.RemoveGroup(h.id)
	inv.listener.SetGroup(h.id, h.class)
	inv.listener.AddToGroup(h.id, refsOf(slices.Concat(h.pieces, h.uploaded, h.listed)))
}

func (h *holding) classIn(s *catalog.State) Class {
	switch v := h.version; {
	case v != nil && v.Purged:
		return Idle
	case v != nil && (catalog.Staged(v) || s.Release(name.Path(v.Release)).GetLive() == v.Number):
		return Live
	case v != nil:
		return Old
	case h.upload.GetRelease() != "" && h.upload.IdleAt == nil:
		return Live
	}
	return Idle
}

func (h *holding) currentContent() *pb.Content {
	switch {
	case h.version != nil:
		return h.version.Content
	case h.source != nil:
		return &pb.Content{Chunks: h.source.Chunks}
	}
	return h.upload.Content
}

func (inv *Inventory) setContent(h *holding, content *pb.Content) {
	h.content, h.listed = content, nil
	h.manifest.Store(nil)
	h.pieces = inv.attach(h, catalog.Refs(content.GetChunks()))
	delete(inv.unread, h)
	if content == nil || h.source != nil {
		return
	}
	inv.unread[h] = struct{}{}
	if len(h.pieces) > 0 {
		inv.large[h] = struct{}{}
	} else if m, err := h.load(content, nil); err == nil {
		inv.list(h, m.Chunks)
	}
}

// list takes in the chunks that h's manifest names.
func (inv *Inventory) list(h *holding, refs []chunk.Ref) {
	delete(inv.unread, h)
	h.listed = inv.attach(h, refs)
}
