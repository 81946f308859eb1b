# Usage: server.sh NAME SCRATCH BINARY WORK LOG
# Turns new mount, PID and UTS namespaces into a throwaway server, and becomes its
# shell. It sees this machine's programs, but what it writes stays in memory, or
# in WORK, Go's cache and LOG, which it has as /var/log/spate.log.
set -eu
name=$1 scratch=$2 binary=$3 work=$4 log=$5
root=$scratch/root

mount -t tmpfs tmpfs "$scratch"
mkdir "$root" "$scratch/upper" "$scratch/work"
mount -t overlay overlay -o "lowerdir=/,upperdir=$scratch/upper,workdir=$scratch/work" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/tmp"
mount -t tmpfs -o mode=755 tmpfs "$root/run"
mount --rbind /dev "$root/dev"
share() { mkdir -p "$root$2" && mount --bind -o "$3" "$1" "$root$2"; }
share "$GOROOT" "$GOROOT" ro
share "$GOMODCACHE" "$GOMODCACHE" ro
share "$GOCACHE" "$GOCACHE" rw
share "$work" "$PWD" rw # at the repository's own path, Go need not compile it again
mkdir "$root/under-test"
touch "$root/under-test/spate" "$root/under-test/log"
mount --bind -o ro "$binary" "$root/under-test/spate"
mount --bind "$log" "$root/under-test/log"

hostname "$name"
# Whatever a page installs comes before the binary under test.
export HOME=/tmp/home GOPROXY=off GORACE=atexit_sleep_ms=0
export PATH=$HOME/go/bin:$GOROOT/bin:/usr/sbin:/usr/bin:/sbin:/bin:/under-test:$PATH
exec chroot "$root" sh -ec '
	rm -rf /usr/bin/spate /etc/spate /var/lib/spate /etc/hosts /etc/resolv.conf
	echo "hosts: files" >/etc/nsswitch.conf
	mkdir "$HOME"
	ln -sf /under-test/log /var/log/spate.log
	printf "silent\nshow-error\n" >"$HOME/.curlrc"
	cd "$0"
	exec bash -eu +h -o pipefail -O inherit_errexit' "$PWD"
