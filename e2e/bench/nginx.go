//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// nginxConfig is one process with no access log. It takes the address to listen
// on and the directives for the release's URLs.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events { worker_connections 1024; }
http {
	access_log off;
	sendfile on;
	tcp_nopush on;
	keepalive_requests 100000000;
	client_body_temp_path temp;
	proxy_temp_path temp;
	fastcgi_temp_path temp;
	uwsgi_temp_path temp;
	scgi_temp_path temp;
	geo $node {
		proxy 127.0.0.0/8;
		default 127.0.0.1:1;
		0.0.0.0/2 127.0.0.1:2;
		64.0.0.0/2 127.0.0.1:3;
	}
	server {
		listen %s;
		location /` + release + ` { %s }
	}
}
`

func (t *trial) startNginx(ctx context.Context, directives string) (address string, err error) {
	free, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address = free.Addr().String()
	free.Close()
	config := filepath.Join(t.dir, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, address, directives), 0o600); err != nil {
		return "", err
	}
	if _, err := output(exec.CommandContext(ctx, "nginx", "-t", "-e", "stderr", "-p", t.dir, "-c", config)); err != nil {
		return "", err
	}
	if _, err := t.start(exec.CommandContext(ctx, "taskset", "-c", serverCore, "nginx", "-e", "stderr", "-p", t.dir, "-c", config)); err != nil {
		return "", err
	}
	return address, awaitPort(ctx, dialLoopback, address)
}

func (t *trial) loadNginx(ctx context.Context, address string, connections int) (sample, error) {
	load, err := t.prepareWrk(address, connections)
	if err != nil {
		return nil, err
	}
	if err := t.quiesce(ctx); err != nil {
		return nil, err
	}
	return load(ctx)
}

func nginxRedirects(ctx context.Context, t *trial) (sample, error) {
	address, err := t.startNginx(ctx, "return 302 http://$node$request_uri;")
	if err != nil {
		return nil, err
	}
	if err := t.checkRedirects(ctx, address, "http://127.0.0.1:"); err != nil {
		return nil, err
	}
	return t.loadNginx(ctx, address, manyConnections)
}

func nginxFiles(connections int) measurement {
	return func(ctx context.Context, t *trial) (sample, error) {
		address, err := t.startNginx(ctx, fmt.Sprintf("alias %q;", t.payload.path))
		if err != nil {
			return nil, err
		}
		if err := t.payload.compare(ctx, overHTTP(t.newClient(dialLoopback), address, release)); err != nil {
			return nil, err
		}
		return t.loadNginx(ctx, address, connections)
	}
}
