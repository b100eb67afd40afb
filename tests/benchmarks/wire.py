"""A bare HTTP client, so that the load generator takes as little of two cores as it can."""

import json
import socket


class Line:
    def __init__(self, port, key):
        self.socket = socket.create_connection(("127.0.0.1", port), 120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._head = (
            f"Host: 127.0.0.1\r\nAuthorization: Bearer {key}\r\nContent-Type: application/json"
        )

    def send(self, method, path, body=None):
        content = b"" if body is None else json.dumps(body).encode()
        head = f"{method} {path} HTTP/1.1\r\n{self._head}\r\nContent-Length: {len(content)}\r\n\r\n"
        self.socket.sendall(head.encode() + content)

    def receive(self):
        data = self.socket.recv(1 << 20)
        head, _, body = data.partition(b"\r\n\r\n")
        length = int(head.lower().partition(b"content-length: ")[2].split(b"\r")[0])
        while len(body) < length:
            body += self.socket.recv(1 << 20)
        assert head[9:10] == b"2", data[:500]
        return body

    def call(self, method, path, body=None):
        self.send(method, path, body)
        return self.receive()
