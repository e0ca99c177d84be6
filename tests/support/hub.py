"""A stand-in for Hugging Face on loopback, with just the two routes that a download uses."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "1" * 40


@contextmanager
def hub(cache, repositories):
    """`repositories` has each one's files by name. Gives the variables that lead a command here."""
    pages = {}
    for name, files in repositories.items():
        info = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": each} for each in files]}
        pages[f"/api/models/{name}"] = json.dumps(info).encode()
        pages |= {f"/{name}/resolve/{COMMIT}/{each}": files[each] for each in files}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = pages.get(self.path.partition("?")[0])
            self.send_response(404 if content is None else 200)
            self.send_header("Content-Length", len(content or b""))
            self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            return content or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(cache)}
        finally:
            server.shutdown()
