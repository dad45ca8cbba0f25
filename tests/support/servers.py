"""Cache servers on loopback. Each is a context manager that gives its URL."""

import hashlib
import os
import re
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.programs import ROOT, run, write

USER, PASSWORD = "builder", "correct-horse"


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def running(words, is_ready, env=None):
    with (
        open("server.log", "w") as log,
        subprocess.Popen(words, env=env, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 60
            while True:
                with suppress(OSError):
                    is_ready()
                    break
                assert server.poll() is None, Path("server.log").read_text()
                assert time.monotonic() < deadline
                time.sleep(0.02)
            yield
        finally:
            server.kill()


@contextmanager
def nginx():
    """With the manual's configuration, behind TLS. Its certificate is nginx/cert.pem."""
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    folder, port = Path("nginx").absolute(), free_port()
    write(folder / "atc-users", f"{USER}:{{PLAIN}}{PASSWORD}\n")
    run(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=cache"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"),
        cwd=folder,
    )
    temporary = "".join(
        f"{kind}_temp_path temporary;"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    configuration = f"""
        daemon off; master_process off; pid pid; user root; events {{}}
        http {{ access_log off; {temporary}
            server {{
                listen 127.0.0.1:{port} ssl; root files;
                ssl_certificate cert.pem; ssl_certificate_key key.pem;
                include "{ROOT}/docs/examples/cache/nginx.conf";
            }}
        }}"""
    words = [program, "-p", folder, "-e", "stderr", "-c", write(folder / "conf", configuration)]
    with running(words, lambda: socket.create_connection(("127.0.0.1", port)).close()):
        yield f"https://127.0.0.1:{port}/atc"


@contextmanager
def minio():
    """An S3 server that checks signatures, with the bucket "builds"."""
    if not shutil.which("minio"):
        pytest.skip("minio is not on PATH; conda-forge has it as minio-server")
    Path("minio/builds").mkdir(parents=True)
    address = f"127.0.0.1:{free_port()}"
    env = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "HOME": os.getcwd()}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "PATH": os.environ["PATH"]}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with running(
        ["minio", "server", "--quiet", "--address", address, "minio"],
        lambda: direct.open(f"http://{address}/minio/health/cluster").close(),
        env,
    ):
        yield f"http://{address}"


class Store:
    """Files in memory. Tests derive from it to make it strict or faulty.

    An answer is a status, a body and perhaps headers. The status None drops the connection.
    """

    def __init__(self):
        self.files = {}
        self.requests = []

    def get(self, path, headers):
        return (200, self.files[path]) if path in self.files else (404, b"")

    def put(self, path, headers, body):
        self.files[path] = body
        return 200, b""


class BazelRules(Store):
    """What bazel-remote's documentation says that it refuses and changes."""

    def put(self, path, headers, body):
        shelf, name = re.fullmatch(r".*/(ac|cas)/([0-9a-f]{64})", path).groups()
        if shelf == "cas":
            valid = hashlib.sha256(body).hexdigest() == name
        else:  # An ActionResult with only stdout_raw, to which the server adds its metadata.
            size = re.match(rb"\x2a([\x80-\xff]*[\x00-\x7f])", body)
            length = sum((byte & 127) << 7 * i for i, byte in enumerate(size[1]))
            valid = len(body) == size.end() + length
            body += b"\x4a\x06\x0a\x04test"
        return super().put(path, headers, body) if valid else (400, b"")


def s3_error(code, message=""):
    return f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


class S3Rules(Store):
    """The private bucket "builds", which may not be listed and so answers 403 for a missing key."""

    def get(self, path, headers):
        if not path.startswith("/builds/"):
            return 404, s3_error("NoSuchBucket")
        if not re.fullmatch(r"([\w.~/-]|%[0-9A-F]{2})+", path):
            return 403, s3_error("SignatureDoesNotMatch")
        signed = headers.get("Authorization", "").startswith(f"AWS4-HMAC-SHA256 Credential={USER}/")
        if signed and path in self.files:
            return 200, self.files[path]
        return 403, s3_error("AccessDenied")

    def put(self, path, headers, body):
        assert headers["x-amz-content-sha256"] == hashlib.sha256(body).hexdigest()
        return super().put(path, headers, body)


@contextmanager
def serving(store):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(*store.get(self.path, self.headers))

        def do_HEAD(self):
            status, _, *headers = store.get(self.path, self.headers)
            self.reply(status, b"", *headers)

        def do_PUT(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(*store.put(self.path, self.headers, body))

        def reply(self, status, body, headers=()):
            store.requests.append((self.command, self.path))
            if status is None:
                return
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in headers:
                    self.send_header(name, value)
                self.end_headers()
                for piece in [body] if isinstance(body, bytes) else body:
                    self.wfile.write(piece)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64  # A connection that finds the queue full waits for a second.

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
