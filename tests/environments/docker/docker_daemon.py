"""A real Docker daemon of the tests' own. It shares no socket, containerd, data or bridge with any other."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import docker
from docker.errors import DockerException

from support.project import lacking

AS_ROOT = [] if os.geteuid() == 0 else ["sudo", "-n"]


def find_program(name):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if found is None:
        lacking(f"{name} (Debian has it in docker.io or docker-registry)")
    return found


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def as_root(*command):
    subprocess.run([*AS_ROOT, *map(str, command)], check=True)


class PrivateEngine:
    def __init__(self):
        self._dockerd_path, containerd = find_program("dockerd"), find_program("containerd")
        if AS_ROOT and (not shutil.which("sudo") or subprocess.run([*AS_ROOT, "true"], capture_output=True).returncode):
            lacking("Root, or sudo without a password, which a Docker daemon needs,")
        self.folder = Path(tempfile.mkdtemp(prefix="dockerd-"))  # A socket's path must be short.
        self.address = f"unix://{self.folder}/docker.sock"
        self._dockerd = None
        self._bridge = "none"
        # A daemon that is told to have no bridge deletes docker0, which would be another daemon's.
        if "docker0" in dict(socket.if_nameindex()).values():
            self._bridge = f"trtm{os.getpid()}"
            as_root(find_program("ip"), "link", "add", self._bridge, "type", "bridge")
            as_root(find_program("ip"), "address", "add", "192.0.2.1/30", "dev", self._bridge)
        (self.folder / "daemon.json").write_text("{}")
        (self.folder / "containerd.toml").write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n')
        self._containerd = self._spawn(
            containerd,
            f"--config={self.folder}/containerd.toml",
            f"--address={self.folder}/containerd.sock",
            f"--root={self.folder}/containerd",
            f"--state={self.folder}/state",
        )

    def start(self, programs=None):
        """Start it unless it runs. It looks in the folder `programs` before PATH."""
        if self._dockerd is not None:
            return
        wait_until((self.folder / "containerd.sock").exists, "containerd")
        self._dockerd = self._spawn(
            "env",
            f"PATH={f'{programs}:' if programs else ''}{os.environ['PATH']}:/usr/sbin:/sbin",
            self._dockerd_path,
            f"--config-file={self.folder}/daemon.json",
            f"--host={self.address}",
            f"--group={os.getgid()}",
            f"--containerd={self.folder}/containerd.sock",
            f"--data-root={self.folder}/data",
            f"--exec-root={self.folder}/exec",
            f"--pidfile={self.folder}/pid",
            f"--bridge={self._bridge}",
            *(f"--{option}=false" for option in ("iptables", "ip6tables", "ip-forward", "ip-masq")),
        )
        self.api = wait_until(self._connect, "dockerd")

    def stop(self, how=signal.SIGTERM):
        if self._dockerd is not None and self._dockerd.poll() is None:
            as_root("sh", "-c", f"kill -{int(how)} {int((self.folder / 'pid').read_text())}")
            self._dockerd.wait(60)
        self._dockerd = None

    def close(self):
        self.stop()
        self._containerd.terminate()
        self._containerd.wait(60)
        if self._bridge != "none":
            as_root(find_program("ip"), "link", "delete", self._bridge)
        mounted = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
        for point in sorted((each for each in mounted if Path(each).is_relative_to(self.folder)), reverse=True):
            as_root("umount", point)
        as_root("rm", "-rf", self.folder)

    def containers(self):
        return self.api.containers(all=True)

    def tags(self):
        return sorted(tag for image in self.api.images() for tag in image["RepoTags"] or ())

    def _spawn(self, *command):
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen([*AS_ROOT, *command], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _connect(self):
        if self._dockerd.poll() is not None:
            lacking(f"A dockerd that runs (it said: {(self.folder / 'log').read_text()[-1000:]})")
        try:
            return docker.APIClient(self.address, version="auto")
        except DockerException:
            return None
