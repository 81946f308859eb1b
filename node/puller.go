package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/internal/notify"
	"spate/internal/store"
	"spate/internal/transfer"
	"spate/proto/pb"
)

const (
	// maxTransfers is about how many chunks the planner sends a node at once.
	maxTransfers  = 6
	progressEvery = 200 * time.Millisecond
)

// job is one transfer into this node.
type job struct {
	chunk  chunk.ID
	source cluster.MemberID
}

type progress struct {
	moved  atomic.Int64
	cancel context.CancelFunc
}

// puller runs the transfers into this node and reports on them.
type puller struct {
	*daemon.Daemon
	ctx     context.Context
	stop    context.CancelFunc
	started notify.Flag
	workers sync.WaitGroup

	mu       sync.Mutex
	jobs     map[job]*progress
	activeAt time.Time // when a transfer last brought bytes
}

func newPuller(d *daemon.Daemon) *puller {
	p := &puller{Daemon: d, started: notify.NewFlag(), jobs: map[job]*progress{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

// run reports progress until ctx ends, and then ends all transfers.
func (p *puller) run(ctx context.Context) {
	defer p.workers.Wait()
	var beat <-chan time.Time
	var before int64
	for {
		select {
		case <-ctx.Done():
			p.mu.Lock()
			defer p.mu.Unlock()
			p.stop()
			return
		case <-p.started:
		case <-beat:
			beat = nil
		}
		if beat != nil {
			continue
		}
		p.mu.Lock()
		reports, moved := p.reports()
		if moved != before && moved > 0 {
			p.activeAt = time.Now()
		}
		if before = moved; len(reports) > 0 {
			p.post(reports...)
			beat = time.After(progressEvery)
		}
		p.mu.Unlock()
	}
}

// post needs mu, which keeps news of one transfer in order.
func (p *puller) post(reports ...*pb.TransferReport) {
	p.Uplink.Post(func(r *pb.Report) { r.Transfers = append(r.Transfers, reports...) })
}

func (j job) report(moved int64, state pb.TransferReport_State) *pb.TransferReport {
	return &pb.TransferReport{Chunk: j.chunk[:], Source: string(j.source), WireBytes: moved, State: state}
}

func (p *puller) reports() (reports []*pb.TransferReport, total int64) {
	for j, progress := range p.jobs {
		moved := progress.moved.Load()
		reports, total = append(reports, j.report(moved, pb.TransferReport_MOVING)), total+moved
	}
	return reports, total
}

func (p *puller) running() []*pb.TransferReport {
	p.mu.Lock()
	defer p.mu.Unlock()
	reports, _ := p.reports()
	return reports
}

// active reports whether any transfer has brought bytes within the given time.
func (p *puller) active(within time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.activeAt) < within
}

// spawn runs work until the puller stops.
func (p *puller) spawn(work func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() == nil {
		p.workers.Go(work)
	}
}

func (p *puller) obey(orders []*pb.Order) {
	for _, order := range orders {
		ref, err := chunk.DecodeRef(order.Ref)
		if err != nil {
			p.Log.Error("ignoring a bad order", "err", err)
			continue
		}
		j := job{ref.ID, cluster.MemberID(order.Source)}
		if order.Cancel {
			p.cancel(j)
		} else if pull := p.begin(j, transfer.Request{Ref: ref, Address: order.Address, Planned: true}); pull != nil {
			p.spawn(pull)
		}
	}
}

func (p *puller) cancel(j job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if progress := p.jobs[j]; progress != nil {
		progress.cancel()
	}
}

// begin registers a transfer and returns the function that runs it, or nil if
// it is running already.
func (p *puller) begin(j job, request transfer.Request) (pull func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.jobs[j] != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(p.ctx)
	progress := &progress{cancel: cancel}
	p.jobs[j], request.Moved = progress, &progress.moved
	p.post(j.report(0, pb.TransferReport_MOVING))
	p.started.Raise()
	return func() {
		defer cancel()
		began := time.Now()
		state := p.outcome(ctx, p.fetch(ctx, request))
		p.Log.Debug("transfer", "chunk", j.chunk.Short(), "from", request.Address, "bytes", progress.moved.Load(), "took", time.Since(began), "state", state.String())
		p.end(j, progress.moved.Load(), state)
	}
}

func (p *puller) fetch(ctx context.Context, request transfer.Request) error {
	for !p.Store.Has(request.Ref.ID) {
		err := p.Exchange.Fetch(ctx, request)
		// What a downloader waits for is not planned, and matters as much.
		deserving := !request.Planned || p.Inventory.Needed(request.Ref.ID)
		if !errors.Is(err, store.ErrNoRoom) || !deserving || !p.Inventory.Evict(int64(request.Ref.Size)) {
			return err
		}
	}
	return nil
}

func (p *puller) outcome(ctx context.Context, err error) pb.TransferReport_State {
	switch {
	case err == nil:
		return pb.TransferReport_DONE
	case ctx.Err() != nil:
		return pb.TransferReport_CANCELLED
	case errors.Is(err, store.ErrNoRoom):
		return pb.TransferReport_REFUSED
	case errors.Is(err, transfer.ErrLocal):
		p.Log.Error("cannot store a chunk", "err", err)
		return pb.TransferReport_REFUSED
	}
	p.Log.Info("a transfer failed", "err", err)
	return pb.TransferReport_FAILED
}

func (p *puller) end(j job, moved int64, state pb.TransferReport_State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.jobs, j)
	p.post(j.report(moved, state))
	if state != pb.TransferReport_DONE {
		return
	}
	p.activeAt = time.Now()
	for other, progress := range p.jobs {
		if other.chunk == j.chunk {
			progress.cancel() // it lost the race
		}
	}
}
