"""A stand-in for Hadoop's HttpFS over a local folder, where a test can look between any two requests.

As the real one does, it ignores `renameoptions`, declines a rename onto a file with `{"boolean": false}`, and
applies no umask. tests/clusters has the tests against a real name node.
"""

import json
import shutil
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


def status_of(path, name=""):
    found = path.stat()
    return {
        "pathSuffix": name,
        "type": "DIRECTORY" if path.is_dir() else "FILE",
        "length": found.st_size,
        "modificationTime": found.st_mtime_ns // 1_000_000,
        "permission": f"{found.st_mode & 0o777:o}",
        "group": "staff",
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        path = self.server.root / unquote(url.path).removeprefix("/webhdfs/v1/")
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if query["op"] == "CREATE" and "data" not in query:
            status, body = 307, b""
        else:
            with self.server.lock:
                status, body = self.server.do(path, query, sent)
                if self.command != "GET":
                    self.server.after_change(path)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        if status == 307:
            self.send_header("Location", f"http://{self.headers['Host']}{self.path}&data=true")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass


class HttpFs(ThreadingHTTPServer):
    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        root.mkdir()
        self.root = root
        self.url = f"webhdfs://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.after_change = lambda _: None
        self.renames = True
        self.bytes_read = Counter()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def do(self, path, query, sent):
        operation = query["op"]
        if operation in ("GETFILESTATUS", "LISTSTATUS", "OPEN"):
            return self.read(path, query)
        done = True
        if operation == "MKDIRS" and not path.exists():
            path.mkdir(parents=True)
            path.chmod(int(query.get("permission", "755"), 8))
        elif operation == "CREATE":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(sent)
            path.chmod(int(query.get("permission", "644"), 8))
        elif operation == "RENAME":
            target = self.root / query["destination"].lstrip("/")
            if done := self.renames and path.exists() and not target.exists():
                path.rename(target)
        elif operation == "DELETE" and (done := path.exists()):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        return 200, {"boolean": done}

    def read(self, path, query):
        if not path.exists():
            return 404, {"RemoteException": {"exception": "FileNotFoundException", "message": "File does not exist"}}
        if query["op"] == "GETFILESTATUS":
            return 200, {"FileStatus": status_of(path)}
        if query["op"] == "LISTSTATUS":
            return 200, {"FileStatuses": {"FileStatus": [status_of(entry, entry.name) for entry in path.iterdir()]}}
        part = path.read_bytes()[int(query["offset"]) :][: int(query["length"])]
        self.bytes_read[path.name] += len(part)
        return 200, part
