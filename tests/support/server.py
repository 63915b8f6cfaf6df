"""A web server on loopback that logs its requests, and can be slow or wrong on demand."""

import multiprocessing
import os
import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

PIECE = 256 << 10
PRIVATE = re.compile(
    r"HF_|HUGGING|TRANSFORMERS_|MODEL_ENDPOINT|AWS_|BOTO_|OLLAMA_|XDG_CACHE|SSL_CERT|CURL_CA"
    r"|REQUESTS_CA|GITHUB_ACTIONS|ACTIONS_ID_|.*_proxy$",
    re.IGNORECASE,
)


def isolate(patch, home):
    """Puts all credentials, caches and proxies out of reach, and the real services too."""
    for name in list(filter(PRIVATE.match, os.environ)):
        patch.delenv(name)
    patch.setenv("HOME", str(home))
    for name in ("HF_ENDPOINT", "AWS_ENDPOINT_URL"):
        patch.setenv(name, "none")  # no URL, so weightfs refuses unless a test sets its own


@dataclass
class Request:
    number: int
    method: str
    path: str  # decoded
    query: str
    headers: dict[str, str]  # by names in lower case
    sent: int = 0
    time: float = field(default_factory=time.monotonic)

    @property
    def range(self):
        """Its first byte and the one after its last, or None."""
        found = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("range", ""))
        return found and (int(found[1]), int(found[2]) + 1)


@dataclass
class Reply:
    status: int
    headers: dict[str, object] = field(default_factory=dict)
    body: bytes | tuple[Path, int, int] = b""  # or a file, an offset and a length
    cut_after: int | None = None  # so many bytes of the body, the connection is closed
    stalls: bool = False  # at that point, or before the head, until the server closes


def file_reply(path, wanted=None, **headers):
    if not path.is_file():
        return Reply(404)
    status = path.stat()
    size = status.st_size
    headers = {"ETag": f'"{status.st_mtime_ns:x}-{size:x}"'} | headers
    if not wanted:
        return Reply(200, headers, (path, 0, size))
    first, end = wanted[0], min(wanted[1], size)
    if first >= size:
        return Reply(416, {"Content-Range": f"bytes */{size}"})
    headers["Content-Range"] = f"bytes {first}-{end - 1}/{size}"
    return Reply(206, headers, (path, first, end - first))


def redirect(location, status=302, **headers):
    return Reply(status, {"Location": location} | headers)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        with server.lock:
            request = Request(len(server.log), self.command, unquote(url.path), url.query, headers)
            server.log.append(request)
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(server.delay)
        reply = server.fault(request) or server.answer(request)
        with server.lock:
            server.busy -= 1
        if reply.status:
            self.send(request, reply)
        if reply.stalls:
            server.closing.wait()
        self.close_connection |= not reply.status or reply.cut_after is not None

    def do_HEAD(self):
        self.do_GET()

    def do_CONNECT(self):
        self.do_GET()

    def send(self, request, reply):
        is_file = isinstance(reply.body, tuple)
        length = reply.body[2] if is_file else len(reply.body)
        self.send_response_only(reply.status)
        for name, value in ({"Content-Length": length} | reply.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if reply.cut_after is not None:
            length = min(length, reply.cut_after)
        if self.command == "GET" and is_file:
            self.send_file(request, reply.body[0], reply.body[1], length)
        elif self.command == "GET":
            self.wfile.write(reply.body[:length])

    def send_file(self, request, path, offset, length):
        start = time.monotonic()
        with path.open("rb") as file:
            while request.sent < length:
                count = min(PIECE, length - request.sent)
                if self.server.rate:
                    due = start + (request.sent + count) / self.server.rate
                    time.sleep(max(due - time.monotonic(), 0))
                at = offset + request.sent
                request.sent += count
                self.connection.sendfile(file, at, count)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()


class Server(ThreadingHTTPServer):
    """Serves a folder. `fault` may give another reply to a request; status 0 means no reply."""

    request_queue_size = socket.SOMAXCONN

    def __init__(self, folder, delay=0.0, rate=0.0):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.delay, self.rate = Path(folder), delay, rate
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda request: None
        self.log, self.busy, self.most_busy = [], 0, 0
        self.lock, self.closing = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def answer(self, request):
        if request.path == "/":  # rclone needs a list of links
            links = "".join(f'<a href="{path.name}"></a>' for path in self.folder.iterdir())
            return Reply(200, {"Content-Type": "text/html"}, links.encode())
        return file_reply(self.folder / request.path.lstrip("/"), request.range)

    def take_log(self):
        with self.lock:
            log, self.log = self.log, []
        return log

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class ServerProcess:
    """A Server in a process of its own, which a busy or forking caller cannot hold up."""

    def __init__(self, folder, delay=0.0, rate=0.0, fault=None):
        self.pipe, other_end = multiprocessing.Pipe()
        arguments = (other_end, fault, folder, delay, rate)
        self.process = multiprocessing.get_context("fork").Process(target=self.run, args=arguments)
        self.process.start()
        self.url = self.pipe.recv()

    @staticmethod
    def run(pipe, fault, *settings):
        server = Server(*settings)
        if fault:
            server.fault = lambda request: fault(server, request)
        pipe.send(server.url)
        while pipe.recv():
            log = server.take_log()
            pipe.send((len(log), sum(request.sent for request in log)))

    def traffic(self):
        """The requests and the bytes since the last call."""
        self.pipe.send(True)
        return self.pipe.recv()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.join()
