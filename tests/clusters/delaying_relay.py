"""usage: delaying_relay.py PORT TARGET_PORT SECONDS. Passes TCP on, with each request late by that long."""

import contextlib
import fcntl
import os
import queue
import socket
import sys
import threading
import time

PORT, TARGET, DELAY = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
BLOCK = 1 << 20


def start(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def receive(client, blocks):
    with contextlib.suppress(OSError):
        while block := client.recv(BLOCK):
            blocks.put((time.monotonic() + DELAY, block))
    blocks.put(None)


def send_late(blocks, server):
    with contextlib.suppress(OSError):
        while item := blocks.get():
            time.sleep(max(item[0] - time.monotonic(), 0))
            server.sendall(item[1])
        server.shutdown(socket.SHUT_WR)


def pass_back(server, client):
    """Within the kernel, since a real link takes none of the job's processor."""
    out_of_pipe, into_pipe = os.pipe()
    fcntl.fcntl(into_pipe, fcntl.F_SETPIPE_SZ, BLOCK)
    with contextlib.suppress(OSError):
        while count := os.splice(server.fileno(), into_pipe, BLOCK):
            while count:
                count -= os.splice(out_of_pipe, client.fileno(), count)
        client.shutdown(socket.SHUT_RDWR)
    os.close(out_of_pipe)
    os.close(into_pipe)


def relay(client):
    with client, socket.create_connection(("127.0.0.1", TARGET)) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        blocks = queue.SimpleQueue()
        threads = [start(receive, client, blocks), start(send_late, blocks, server)]
        pass_back(server, client)
        for thread in threads:
            thread.join()


with socket.create_server(("0.0.0.0", PORT)) as listener:
    while True:
        start(relay, listener.accept()[0])
