# Downloaders that never retry. As with one DNS name for all of $coordinators, they
# only go on to the next address when one refuses the connection.

download() { # NAME FILE CURL_FLAGS...
	while [ ! -e /tmp/enough ]; do
		local order
		order=$(tr , '\n' <<<"$coordinators" | shuf | paste -sd,)
		curl -L --resolve "cdn.example:8080:$order" "${@:3}" "http://cdn.example:8080/$1" | cmp - "$2"
		echo "$1" >>/tmp/downloaded
	done
}

# more_downloads waits for some more, and fails if any has.
more_downloads() {
	local before
	before=$(wc -l </tmp/downloaded)
	until (($(wc -l </tmp/downloaded) > before + 5)); do
		for pid in "${downloaders[@]}"; do kill -0 "$pid"; done
		sleep 0.05
	done
}

end_downloads() {
	touch /tmp/enough
	for pid in "${downloaders[@]}"; do wait "$pid"; done
	sort /tmp/downloaded | uniq -c
}

spate put beta.zip games/
touch /tmp/downloaded
downloaders=()
# Short ones, so that some request is always arriving.
download games/beta.zip beta.zip &
downloaders+=($!)
# Long ones, so that some are always half done. Small buffers keep them at the server.
echo 4096 65536 65536 >/proc/sys/net/ipv4/tcp_rmem
for rate in 5M 7M; do
	download games/client.zip client.zip --limit-rate $rate &
	downloaders+=($!)
done
