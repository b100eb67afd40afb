"""A loopback HTTP server that records what it gets."""

import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Receiver:
    """`reply` is a status, headers and a body, or a function of the handler that writes its own."""

    def __init__(self, port=0, tls=None):
        self.received, self.reply = [], (200, {}, b"")
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                got = SimpleNamespace(path=self.path, headers=self.headers, body=body)
                got.method = self.command
                got.json = lambda: json.loads(body)
                receiver.received.append(got)
                reply = receiver.reply(self) if callable(receiver.reply) else receiver.reply
                if reply:
                    status, headers, content = reply
                    self.send_response(status)
                    for name, value in {**headers, "Content-Length": len(content)}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(content)

            do_GET = do_PUT = do_DELETE = do_POST

            def log_message(self, *_):
                pass

        self._handler, self._tls, self.port = Handler, tls, port
        self._listen()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    @contextmanager
    def away(self):
        self.close()
        try:
            yield
        finally:
            self._listen()

    def _listen(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), self._handler)
        self.port = self._server.server_port
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def answer_json(self, body, status=200):
        self.reply = (status, {"Content-Type": "application/json"}, json.dumps(body).encode())

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def proxy_to(site, meanwhile=lambda handler: None):
    """Relays each request to an installation, and calls `meanwhile` before it answers."""
    proxy = Receiver()

    def relay(handler):
        headers = {name: handler.headers[name] for name in ("Authorization", "Content-Type")}
        reply = site.send(handler.command, handler.path, proxy.received[-1].body, headers)
        meanwhile(handler)
        return reply.status_code, {"Content-Type": "application/json"}, reply.content

    proxy.reply = relay
    return closing(proxy)
