# Installs the package, runs its units' own commands as their user, and purges it.
# systemd itself does not run here.
unit() { sed -n "s/^$2=//p" "/lib/systemd/system/spate-$1.service"; }
start() {
	install -d -o "$(unit "$1" User)" -m "$(unit "$1" StateDirectoryMode)" "/var/lib/$(unit "$1" StateDirectory)"
	# shellcheck disable=SC2046
	exec setpriv --reuid "$(unit "$1" User)" --regid "$(unit "$1" Group)" --clear-groups --no-new-privs \
		env -i -C / $(unit "$1" ExecStart)
}

cp client.zip /tmp
VERSION=v1.2.3 SPATE_BINARY=/under-test/spate DIST=/tmp/dist packaging/build.sh "linux/$(go env GOARCH)"
cd /tmp
(cd dist && shasum -c SHA256SUMS)
dpkg -i dist/spate_1.2.3_*.deb
test "$(command -v spate)" = /usr/bin/spate
test "$(stat -c %U:%G:%a /etc/spate)" = root:spate:750
dpkg-deb -c dist/*.deb >contents
for file in doc/spate/{LICENSE,NOTICE,THIRD-PARTY} completions/spate _spate spate.fish; do grep -q "/$file$" contents; done
grep -q "^==== github.com/hashicorp/raft@" dist/THIRD-PARTY

for role in coordinator node; do
	systemd-analyze verify --man=no --recursive-errors=no "spate-$role.service" 2>&1 | diff /dev/null -
	systemd-analyze security --offline=yes --threshold=20 "spate-$role.service" | tail -1
done

# A node that is not set up must not be restarted for ever.
(start node) && status=0 || status=$?
test "$status" = "$(unit node RestartPreventExitStatus)"

start coordinator &
coordinator=$!
await test -e /var/lib/spate/coordinator/admin.token
spate login </var/lib/spate/coordinator/admin.token
sed -i "s/^#join = .*/join = \"$(spate token create --role node)\"/; s/^#idc/idc/" /etc/spate/node.toml
start node &
node=$!
await members_up 2
spate put client.zip games/
curl -L -o copy.zip -w '%{url_effective}\n' http://localhost:8080/games/client.zip | grep :8081/
cmp client.zip copy.zip

dpkg -i dist/*.deb # as an upgrade does
grep -q ^join /etc/spate/node.toml
for pid in $node $coordinator; do
	kill "$pid"
	wait "$pid"
done
dpkg --purge spate
test ! -e /etc/spate -a ! -e /usr/bin/spate -a -e /var/lib/spate/coordinator/admin.token
test -z "$(dpkg-statoverride --list /etc/spate)"
