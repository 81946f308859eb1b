package consensus

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatAfter spaces out each message, which raft would repeat several times a
// second while a peer is down.
const repeatAfter = time.Minute

// logSink passes raft's log to slog, one level lower: raft calls an election a
// warning, and a peer that is down an error.
type logSink struct {
	ctx context.Context // Errors after it ends come from shutting down.
	log *slog.Logger

	mu   sync.Mutex
	last map[string]time.Time // by message, of which raft has a fixed set
}

func newLogger(ctx context.Context, log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&logSink{ctx: ctx, log: log, last: make(map[string]time.Time)})
	return logger
}

func (s *logSink) Accept(_ string, from hclog.Level, msg string, args ...any) {
	level := slog.LevelDebug
	switch from {
	case hclog.Error:
		level = slog.LevelWarn
	case hclog.Warn:
		level = slog.LevelInfo
	}
	if s.ctx.Err() == nil && s.log.Enabled(s.ctx, level) && s.due(msg) {
		s.log.Log(s.ctx, level, "raft: "+msg, args...)
	}
}

func (s *logSink) due(msg string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.last[msg]) < repeatAfter {
		return false
	}
	s.last[msg] = time.Now()
	return true
}
