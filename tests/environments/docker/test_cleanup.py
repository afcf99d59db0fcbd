"""No container outlives its main process, however that ends."""

import os
import subprocess
import sys

from environments.docker.docker_daemon import wait_until
from trtmatrix.environments.docker import orphans

MAIN_PROCESS = """
import subprocess, sys
from trtmatrix.config.entries import Target
from trtmatrix.environments.connection import Worker
from trtmatrix.environments.run_control import RunControl
from trtmatrix.environments.factory import default_options, environment_for

environment = environment_for(Target(name="column", image=sys.argv[1]), default_options())
environment.prepare(RunControl())
worker = Worker(environment, RunControl())
print(flush=True)
worker.call(subprocess.getoutput, 600, cmd="python3 -c 'while True: pass'")
"""


def test_a_busy_container_goes_when_its_main_process_is_killed(dockerd, python_image, tmp_path):
    command = [sys.executable, "-c", MAIN_PROCESS, python_image]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as main_process:
        try:
            assert main_process.stdout.readline()
            (container,) = dockerd.containers()
            wait_until(lambda: "while True" in str(dockerd.api.top(container)), "the work to begin")
        finally:
            main_process.kill()
    wait_until(lambda: not dockerd.containers(), "the container to go")


def test_only_what_a_dead_run_left_is_swept(dockerd, prepare, python_image):
    prepare(python_image)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        dead = orphans.owner_id(other.pid)
        other.kill()
    boot, namespace, pid, started = orphans.owner_id(os.getpid()).split()
    marks = {
        "dead": dead,
        "id-used-again": f"{boot} {namespace} {pid} 1",
        "before-a-reboot": f"earlier {namespace} {pid} {started}",
        "alive": orphans.owner_id(os.getpid()),
        "other-namespace": dead.replace(namespace, "1"),
        "unreadable": "?",
        "not-ours": None,
    }
    for name, mark in marks.items():
        dockerd.api.create_container(python_image, "sh", name=name, labels={orphans.OWNER_LABEL: mark} if mark else {})
    prepare(python_image)
    left = sorted(each["Names"][0] for each in dockerd.containers())
    for container in dockerd.containers():
        dockerd.api.remove_container(container)
    assert left == ["/alive", "/not-ours", "/other-namespace", "/unreadable"]
