"""The network of a test cluster: how the API server reaches a Service, and how pods reach the API server."""

import random
import select
import socket
import socketserver
import threading
from contextlib import suppress

from tests.support.processes import free_port


class _Forwarder(socketserver.ThreadingMixIn):
    daemon_threads = True
    request_queue_size = 128
    era = 0

    def silence(self):
        """From now on the open connections carry nothing, and neither end is told. New ones work."""
        self.era += 1

    def forward(self, client, address):
        era = self.era
        with suppress(OSError), socket.create_connection(address) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            other = {client: server, server: client}
            while source := select.select(list(other), [], [])[0][0]:
                if era != self.era:
                    while client.recv(65536):
                        pass
                if era != self.era or not (data := source.recv(65536)):
                    return
                other[source].sendall(data)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class ApiRoute(_Forwarder, socketserver.TCPServer):
    def __init__(self, api_port):
        self.port, self.api_port, self.open = free_port(), api_port, True
        super().__init__(("127.0.0.1", self.port), None)

    def finish_request(self, client, _):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.open:
            self.forward(client, ("127.0.0.1", self.api_port))


class ServiceProxy(_Forwarder, socketserver.UnixStreamServer):
    """kube-proxy's part, as the API server's egress proxy, so that registering by Service works unchanged.

    A new connection goes to one of the ready `endpoints` that the Service selects, and then stays there.
    """

    def __init__(self, path, list_services):
        self.endpoints, self._list_services = [], list_services
        super().__init__(str(path), None)

    def finish_request(self, client, _):
        # The API server sends nothing after "CONNECT ip:port" and its headers until it has our answer.
        ip, _, port = client.recv(4096).split()[1].decode().partition(":")
        addresses = [
            (endpoint.ip, endpoint.ports[exposed["targetPort"]])
            for service in self._list_services()
            for exposed in service["spec"]["ports"]
            if (service["spec"]["clusterIP"], exposed["port"]) == (ip, int(port))
            for endpoint in list(self.endpoints)
            if endpoint.ready and service["spec"]["selector"].items() <= endpoint.labels.items()
        ]
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n" if addresses else b"HTTP/1.1 503 No endpoints\r\n\r\n")
        if addresses:
            self.forward(client, random.choice(addresses))
