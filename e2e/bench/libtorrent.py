"""One libtorrent client. Arguments: its address, its directory, the torrent file.

It answers each command on standard input with one line:
  make NAME      hash NAME into the torrent file, and seed it
  join           add the torrent, to download it
  dial ADDR...   connect to peers, and wait until the download is whole
"""

import os
import sys

import libtorrent as lt

PORT = 6881
PIECE = 256 * 1024
address, directory, torrent = sys.argv[1:]

settings = lt.high_performance_seed()
settings.update(
    listen_interfaces=f"{address}:{PORT}",
    enable_incoming_utp=False,
    enable_outgoing_utp=False,
    enable_dht=False,
    enable_lsd=False,
    enable_upnp=False,
    enable_natpmp=False,
    out_enc_policy=int(lt.enc_policy.disabled),
    in_enc_policy=int(lt.enc_policy.disabled),
    # Or a client can take a peer that has just finished for useless, and hang up.
    close_redundant_connections=False,
    alert_mask=lt.alert_category.status | lt.alert_category.error,
)
session = lt.session(settings)


def wait(done):
    while not done():
        session.wait_for_alert(100)
        for alert in session.pop_alerts():
            if isinstance(alert, (lt.torrent_error_alert, lt.listen_failed_alert)):
                sys.exit(alert.message())


def make(name):
    files = lt.file_storage()
    lt.add_files(files, os.path.join(directory, name))
    # Version 2 would pad every file to a whole piece, and hash twice.
    maker = lt.create_torrent(files, PIECE, lt.create_torrent.v1_only)
    lt.set_piece_hashes(maker, directory)
    with open(torrent, "wb") as f:
        f.write(lt.bencode(maker.generate()))


def add(flags):
    params = lt.add_torrent_params()
    params.ti = lt.torrent_info(torrent)
    params.save_path = directory
    # Neither paused nor queued; without peer exchange, the wiring holds.
    params.flags = flags | lt.torrent_flags.disable_pex
    handle = session.add_torrent(params)
    states = lt.torrent_status.states
    wait(lambda: handle.status(0).state in (states.downloading, states.seeding))
    return handle


wait(session.is_listening)
print("ok: listening", flush=True)
for line in sys.stdin:
    command, *args = line.split()
    if command == "make":
        make(*args)
        handle = add(lt.torrent_flags.seed_mode)
    elif command == "join":
        handle = add(0)
    elif command == "dial":
        for peer in args:
            handle.connect_peer((peer, PORT))
        wait(lambda: handle.status(0).is_seeding)
    print("ok:", command, flush=True)
