"""A deadline for the body of a request to the console. Granian has one only for the headers."""

import queue
from collections.abc import Callable
from typing import Any

BODY_SECONDS, SLOWEST_BYTES_PER_SECOND = 5, 64 << 10


class _Input:
    """`wsgi.input`, for reading a whole body at once."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.readline = stream, stream.readline

    def read(self, size: int) -> bytes:
        seconds, arrived = BODY_SECONDS + size // SLOWEST_BYTES_PER_SECOND, queue.SimpleQueue[bytes]()
        # This is private, but no other read can be cancelled, and Granian hangs if one outlives its request.
        cancel = self._stream._read_cb(size, arrived.put)
        try:
            return arrived.get(timeout=seconds)
        except queue.Empty:
            cancel()
            raise TimeoutError(f"The body did not arrive within {seconds} seconds.") from None


def with_body_deadline(application: Callable[..., Any]) -> Callable[..., Any]:
    def call(environ: dict[str, Any], start_response: Any) -> Any:
        environ["wsgi.input"] = _Input(environ["wsgi.input"])
        return application(environ, start_response)

    return call
