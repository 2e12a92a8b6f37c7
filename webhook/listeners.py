"""granian, inside this process, on a socket that we own.

granian's own launcher renews a certificate by starting a new process, which would list the cluster again
and double the memory, and it shares a taken port without complaint. Here a new certificate is a second
listener on the same socket, so no queued connection is lost. That takes granian's native worker, which
is not public: no other module imports it, and the version is pinned.
"""

import socket
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from granian import _granian
from granian.http import HTTP1Settings

from webhook.certificates import Pair
from webhook.options import CannotStart, Options
from webhook.transport import BODY_SECONDS, Door, Transport

BACKLOG = 2048
MAX_CONNECTIONS = 10_000
# Longer than the API server's 90 s, so that it closes first and never writes to a dead connection.
IDLE_SECONDS = 120


def claim_port(options: Options) -> socket.socket:
    """Bound but not listening, so that callers are refused, not kept waiting, until we have a certificate."""
    try:
        found = socket.getaddrinfo(options.bind, options.port, type=socket.SOCK_STREAM)
        family, kind, _, _, address = min(found, key=lambda each: each[0])  # IPv4 first
        claimed = socket.socket(family, kind)
        claimed.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        claimed.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        claimed.bind(address)
    except OSError as error:
        raise CannotStart(f"cannot listen on {options.bind} port {options.port}: {error.strerror}") from None
    claimed.setblocking(False)
    return claimed


class Listener:
    def __init__(self, holder: Any, transport: Transport, pair: Pair) -> None:
        self.pair, self.stopped = pair, threading.Event()
        self._door = Door(transport)
        native: Any = _granian  # its type stubs are out of date
        self._signal = native.WorkerSignal()
        self._signal.add_cb(self.stopped.set)
        with TemporaryDirectory(prefix="ykconsole-") as folder:
            chain, key = Path(folder, "tls.crt"), Path(folder, "tls.key")
            chain.write_bytes(pair.chain)
            key.write_bytes(pair.key)
            threads = (1, 1, 1, 0, False)  # one for I/O, which also runs our callbacks
            backpressure = (MAX_CONNECTIONS, 10_000, 503)
            http = ("1", HTTP1Settings(header_read_timeout=IDLE_SECONDS * 1000), None, False, None)
            tls = (True, str(chain), str(key), None, "tls1.2", None, None, [], False)
            worker = native.RSGIWorker(
                1, (None, holder), None, *threads, backpressure, *http, *tls, (None, None)
            )
            worker.serve_str(native.App(self._door.on_request, None), None, self._signal)

    def retire(self, drain_seconds: float) -> None:
        """Let clients move away first: the API server does not retry on a connection closed under it."""
        self._door.start_closing()
        give_up_at = time.monotonic() + 3 * drain_seconds
        time.sleep(drain_seconds)
        while (now := time.monotonic()) < give_up_at and now - self._door.last_review_at < drain_seconds / 2:
            time.sleep(0.05)
        self._signal.set()
        self.stopped.wait(BODY_SECONDS + 2)


class Listeners:
    def __init__(self, claimed: socket.socket, transport: Transport, drain_seconds: float) -> None:
        self.live: list[Listener] = []  # the last one is current; the others are retiring
        self._socket, self._transport, self._drain_seconds = claimed, transport, drain_seconds
        self._holder: Any = None

    @property
    def pair(self) -> Pair | None:
        return self.live[-1].pair if self.live else None

    def switch_to(self, pair: Pair) -> None:
        if self._holder is None:
            self._socket.listen(BACKLOG)
            self._holder = _granian.SocketHolder(self._socket.fileno(), False, BACKLOG)  # type: ignore[call-arg]
        old = self.live[-1:]
        self.live.append(Listener(self._holder, self._transport, pair))
        for listener in old:
            threading.Thread(target=self._retire, args=(listener,), name="retire", daemon=True).start()

    def close(self) -> None:
        for listener in self.live[-1:]:
            listener.retire(self._drain_seconds)

    def _retire(self, listener: Listener) -> None:
        listener.retire(self._drain_seconds)
        self.live.remove(listener)
