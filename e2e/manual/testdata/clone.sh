# Installs from a clone, which has only what git would keep, and runs with no source in reach.
git config --global safe.directory '*'
git init -q -b main
git add -A
git -c user.name=test -c user.email=test@example.com commit -qm "As it stands"
git clone -q "file://$PWD" /tmp/clone
go install -C /tmp/clone ./cmd/spate
rm -r /tmp/clone
cp client.zip /tmp
cd /tmp
test "$(command -v spate)" = ~/go/bin/spate

spate dev client.zip --idcs 2 --nodes 1 &
await curl -I http://127.0.0.1:8080/client.zip
curl -L -o copy.zip -w '%{num_redirects}\n' http://127.0.0.1:8080/client.zip | grep -x 1
cmp client.zip copy.zip
kill $!
wait $!
