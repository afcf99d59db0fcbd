import shlex
import subprocess

from trtmatrix.environments.gpus import Gpu

GPU = Gpu("GPU-00000000-0000-0000-0000-000000000001", "Some GPU", "9.0", 2**36, "580.1")


def run_python(worker, code, timeout=60):
    """Run a program in a worker's container. The reply is its exit status and what it printed."""
    return worker.call(subprocess.getstatusoutput, timeout, cmd=shlex.join(["python3", "-c", code]))


def printed(worker, code):
    status, output = run_python(worker, code).value
    assert status == 0, output
    return output
