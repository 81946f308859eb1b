#!/usr/bin/env bash
# Usage: packaging/build.sh [OS/ARCH]...
# Builds static binaries, and a .deb of each one for Linux, into dist/ or $DIST.
# $VERSION names the build. $SPATE_BINARY is packaged in place of a new binary.
set -euo pipefail
shopt -s nullglob
umask 022
dist=$(mkdir -p "${DIST:=$(dirname "$0")/../dist}" && cd "$DIST" && pwd)
cd "$(dirname "$0")/.."
(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

: "${VERSION:=$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null ||
	TZ=UTC git log -1 --date=format-local:%Y%m%d.%H%M%S --format=v0.0.0+%cd.%h)}"
if [[ ! $VERSION =~ ^v?[0-9][0-9A-Za-z.+~-]*$ ]]; then
	echo "VERSION must look like v1.2.3, not '$VERSION'" >&2
	exit 2
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

compile() { # OS ARCH OUT
	if [[ -n ${SPATE_BINARY:-} ]]; then
		install "$SPATE_BINARY" "$3"
	else
		CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build -trimpath -o "$3" \
			-ldflags "-s -w -X spate/internal/daemon.version=$VERSION" ./cmd/spate
	fi
}

licences() { # OS; adds those of the modules that its binary links
	GOOS=$1 go list -deps -f '{{with .Module}}{{if not .Main}}{{.Dir}}{{end}}{{end}}' ./cmd/spate >>"$work/modules"
	sort -u "$work/modules" | while read -r dir; do
		for file in "$dir"/{LICEN[CS]E,COPYING,NOTICE}*; do
			printf '\n==== %s\n\n' "${file#"$(go env GOMODCACHE)"/}" && cat "$file"
		done
	done >"$dist/THIRD-PARTY"
}

deb() { # ARCH BINARY
	local root=$work/$1 version=${VERSION#v}
	put() { install -D -m "$1" -t "$root/$2" "${@:3}"; }
	completion() { "$work/spate" completion "$1" | install -D -m 644 /dev/stdin "$root/usr/share/$2"; }

	install -D "$2" "$root/usr/bin/spate"
	put 644 etc/spate packaging/*.toml
	put 644 lib/systemd/system packaging/*.service
	put 644 usr/share/doc/spate README.md LICENSE iplib/data/NOTICE "$dist/THIRD-PARTY" packaging/*.yml
	put 644 usr/share/doc/spate/docs docs/*.*
	cat LICENSE iplib/data/NOTICE >"$root/usr/share/doc/spate/copyright"
	[[ -e $work/spate ]] || compile "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)" "$work/spate"
	completion bash bash-completion/completions/spate
	completion zsh zsh/vendor-completions/_spate
	completion fish fish/vendor_completions.d/spate.fish

	put 755 DEBIAN packaging/debian/{postinst,prerm,postrm}
	(cd "$root" && printf '/%s\n' etc/spate/*) >"$root/DEBIAN/conffiles"
	sed "s/@VERSION@/$version/; s/@ARCH@/$1/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" \
		packaging/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$dist/spate_${version}_$1.deb"
}

for target; do
	os=${target%/*} arch=${target#*/}
	binary=$dist/spate-$os-$arch$(GOOS=$os go env GOEXE)
	compile "$os" "$arch" "$binary"
	licences "$os"
	[[ $os != linux ]] || deb "$arch" "$binary"
done
install -m 644 LICENSE iplib/data/NOTICE "$dist"
cd "$dist" && shasum -a 256 spate[-_]* >SHA256SUMS
