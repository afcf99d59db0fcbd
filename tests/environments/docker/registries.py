"""A real registry on loopback, and a gateway in front of it that can act as NGC's does, or as a bad network."""

import base64
import hashlib
import json
import platform
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import requests

from environments.docker.docker_daemon import find_program, wait_until

USER, PASSWORD = "tester", "open-sesame"
HTPASSWD = "tester:$2b$04$LHsDvcA0ZbXEA7oXNQ758O6FWYRqPG9TXgytnkUnp45yewvy8G0QG"
MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
MANIFEST_LIST = "application/vnd.docker.distribution.manifest.list.v2+json"
LAYER = "application/vnd.docker.image.rootfs.diff.tar.gzip"  # Engines go by the content, so plain tar will do.
CONFIG = "application/vnd.docker.container.image.v1+json"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


class Registry:
    def __init__(self, storage, locked=False):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.host = f"127.0.0.1:{spare.getsockname()[1]}"
        self.storage = storage
        settings = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(storage)}}}
        settings["http"] = {"addr": self.host}
        if locked:
            (storage / "htpasswd").write_text(HTPASSWD + "\n")
            settings["auth"] = {"htpasswd": {"realm": "tests", "path": str(storage / "htpasswd")}}
        path = storage / f"{'locked' if locked else 'open'}.yml"
        path.write_text(json.dumps(settings))
        command = [find_program("docker-registry"), "serve", path]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(self._answers, "the registry")

    def close(self):
        self._process.terminate()
        self._process.wait()

    def publish(self, name, layers, config, architectures=()):
        """Upload an image without a daemon, so that every pull is a real one. Returns its reference and digest."""
        repository, _, tag = name.partition(":")
        stored = [self._blob(repository, LAYER, layer) for layer in layers]

        def manifest(architecture, under):
            rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in stored]}
            image = {"os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs}
            content = {"config": self._blob(repository, CONFIG, json.dumps(image).encode()), "layers": stored}
            return self._manifest(repository, under, MANIFEST, content)

        if architectures:
            members = [
                manifest(each, f"{tag}-{each}") | {"platform": {"os": "linux", "architecture": each}}
                for each in architectures
            ]
            top = self._manifest(repository, tag, MANIFEST_LIST, {"manifests": members})
        else:
            top = manifest(ARCHITECTURE, tag)
        return Published(f"{self.host}/{name}", top["digest"])

    def _blob(self, repository, kind, data):
        blob, root = describe(kind, data), f"http://{self.host}/v2/{repository}/blobs"
        if not requests.head(f"{root}/{blob['digest']}").ok:
            place = requests.post(f"{root}/uploads/").headers["Location"]
            requests.put(place, params={"digest": blob["digest"]}, data=data).raise_for_status()
        return blob

    def _manifest(self, repository, tag, kind, content):
        data = json.dumps({"schemaVersion": 2, "mediaType": kind, **content}).encode()
        address = f"http://{self.host}/v2/{repository}/manifests/{tag}"
        requests.put(address, data=data, headers={"Content-Type": kind}).raise_for_status()
        return describe(kind, data)

    def _answers(self):
        with suppress(requests.ConnectionError):
            return requests.get(f"http://{self.host}/v2/").status_code


class Published(NamedTuple):
    reference: str
    digest: str


def store_login(folder, host):
    """Write what `docker login` would, into the folder that DOCKER_CONFIG names."""
    login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    (folder / "config.json").write_text(json.dumps({"auths": {host: {"auth": login}}}))


def describe(kind, data):
    return {"mediaType": kind, "size": len(data), "digest": f"sha256:{hashlib.sha256(data).hexdigest()}"}


class Gateway(ThreadingHTTPServer):
    """Hands out tokens to anyone and wants them back, and keeps every request."""

    def __init__(self, registry):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.host = f"127.0.0.1:{self.server_port}"
        self.behind = registry.host
        self.seen = []
        #: Whether manifests are refused with a 503, and whether blobs never come.
        self.down = self.stalled = False
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        gateway = self.server
        gateway.seen.append((self.path, self.headers.get("Authorization")))
        if self.path.startswith("/proxy_auth"):
            self.answer(200, {}, b'{"token": "granted"}')
        elif self.headers.get("Authorization") != "Bearer granted":
            self.answer(401, {"WWW-Authenticate": f'Bearer realm="http://{gateway.host}/proxy_auth",scope=""'}, b"")
        elif gateway.down and "/manifests/" in self.path:
            self.answer(503, {}, b"")
        elif gateway.stalled and "/blobs/" in self.path:
            gateway.closing.wait()
        else:
            accept = {"Accept": ", ".join(self.headers.get_all("Accept") or ())}
            real = requests.get(f"http://{gateway.behind}{self.path}", headers=accept)
            kept = {
                name: real.headers[name]
                for name in ("Content-Type", "Docker-Content-Digest", "Link")
                if name in real.headers
            }
            self.answer(real.status_code, kept, real.content)

    do_HEAD = do_GET

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
