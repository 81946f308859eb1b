package coordinator

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"spate/coordinator/console"
	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/metrics"
)

// failuresLogged is how many failed calls a second reach the log. Anyone who
// can reach the cluster port can make one.
const failuresLogged = 20

// mountAdmin puts the console and this coordinator's metrics on the admin port.
func (c *coordinator) mountAdmin() (unmount func()) {
	c.Metrics.Sample(c.sample)
	page := console.New(c.OwnAddress(), c.Identity.Fingerprint())
	page.Mount(c.AdminMux)
	return page.Close
}

// isAdmin checks the bearer token of a request against this coordinator's own
// catalog, since a profile is wanted most when there is no leader.
func (c *coordinator) isAdmin(r *http.Request) error {
	encoded, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		return status.Error(codes.Unauthenticated, "this needs an admin token, as `Authorization: Bearer TOKEN`")
	}
	ctx := metadata.NewIncomingContext(r.Context(), metadata.Pairs(client.TokenHeader, encoded))
	_, err := authenticate(ctx, c.Catalog.State(), []cluster.Role{cluster.Admin})
	return err
}

// observeCalls counts RPCs and logs them: those that failed for a reason that a
// user would ask about at level info, and the rest at level debug.
func (c *coordinator) observeCalls() []grpc.ServerOption {
	failures := rate.NewLimiter(failuresLogged, failuresLogged)
	return c.Metrics.MeterRPCs(func(ctx context.Context, call metrics.Call) {
		level, message := slog.LevelDebug, "call"
		if !routine(call) && failures.Allow() {
			level, message = slog.LevelInfo, "call failed"
		}
		if !c.Log.Enabled(ctx, level) {
			return
		}
		from, _ := peer.FromContext(ctx)
		c.Log.Log(ctx, level, message, "method", call.Method, "code", call.Code.String(), "took", call.Took, "from", from.Addr.String(),
			"request", fmt.Sprintf("%.64s", header(ctx, client.RequestHeader)), "err", fmt.Sprintf("%.500s", status.Convert(call.Err).Message()))
	})
}

// routine reports whether a call ended as calls do in a healthy cluster.
func routine(call metrics.Call) bool {
	switch call.Code {
	case codes.OK, codes.Canceled, codes.Unavailable:
		return true
	case codes.NotFound:
		return client.IsRead(call.Method)
	}
	return false
}
