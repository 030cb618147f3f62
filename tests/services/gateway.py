"""A gateway before a loopback server: it asks for a bearer token, and can be switched off."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import requests


@contextlib.contextmanager
def gateway(upstream, token):
    """Connections are dropped unanswered while `.is_down()`, which the test replaces."""
    state = SimpleNamespace(is_down=lambda: False)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if state.is_down():
                return
            status, content = 401, b"Unauthorized"
            if self.headers.get("Authorization") == f"Bearer {token}":
                headers = {"Content-Type": self.headers.get("Content-Type")}
                reply = requests.request(
                    self.command, upstream + self.path, data=body, headers=headers, timeout=60
                )
                status, content = reply.status_code, reply.content
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()
