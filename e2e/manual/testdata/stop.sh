# stop_under_download URL stops the shell's last daemon in the middle of a download
# from it. The download must end well, and so must the daemon.
stop_under_download() {
	local daemon=$!
	curl -L "$1/games/client.zip" | {
		dd bs=1 count=1 status=none
		kill "$daemon"
		await grep -q msg=stopping /var/log/spate.log
		cat
	} | cmp - client.zip
	wait "$daemon"
}
