"""What a container is given: its folders, its user, its memory and its GPU."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from docker.types import DeviceRequest, Mount

from trtmatrix.environments.base import DEFAULT_VARIABLES, Launch
from trtmatrix.environments.docker.daemon import Daemon
from trtmatrix.errors import HostError

#: Mounted from the host, any of these or a folder above it would hide the image's own software.
_IMAGE_SYSTEM_FOLDERS = tuple(
    map(Path, ("/bin", "/etc", "/lib", "/opt/nvidia", "/usr/bin", "/usr/lib", "/usr/local/cuda"))
)
_SHARED_MEMORY = "1g"
#: Without a UTF-8 locale, Python 3.6 cannot open a path with an accent in it.
_LOCALE = {"LC_ALL": "C.UTF-8"}


class GpuRequest(NamedTuple):
    """One way to ask a Docker daemon for a GPU, or for none."""

    host: dict[str, Any]
    #: NGC images set this to "all", which a Docker daemon whose default runtime is NVIDIA's would obey.
    visible: str = "void"


def gpu_requests(info: Mapping[str, Any], is_podman: bool, uuid: str | None) -> list[GpuRequest]:
    """Return the ways that this daemon may have of giving a container the GPU `uuid`, in the order to try them."""
    if uuid is None:
        return [GpuRequest({})]
    cdi = GpuRequest({"device_requests": [DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={uuid}"])]})
    if is_podman:  # It accepts the other ways and ignores them.
        return [cdi]
    requests = [GpuRequest({"device_requests": [DeviceRequest(device_ids=[uuid], capabilities=[["gpu"]])]}, uuid)]
    if info.get("CDISpecDirs"):
        requests.append(cdi)
    if "nvidia" in (info.get("Runtimes") or ()):  # Jetson has only this one.
        requests.append(GpuRequest({"runtime": "nvidia"}, uuid))
    return requests


def mounts(launch: Launch) -> list[Mount]:
    for folder in launch.inputs:
        if any(own.is_relative_to(folder) for own in _IMAGE_SYSTEM_FOLDERS):
            advice = "Move the model into a folder of its own."
            raise HostError(f"cannot mount {folder} in a container: it would hide the image's own", advice=advice)
    inputs = [folder for folder in dict.fromkeys(launch.inputs) if not folder.is_relative_to(launch.scratch)]
    return [
        Mount(str(folder), str(folder), type="bind", read_only=folder != launch.scratch)
        for folder in (*inputs, launch.scratch)
    ]


def container_settings(
    daemon: Daemon, launch: Launch, gpu_request: GpuRequest, memory: int, variables: Mapping[str, str]
) -> dict[str, Any]:
    """Return the arguments for `create_container`, except the image and labels. The entrypoint stays the image's."""
    rootless = daemon.uses("rootless")  # Its root is the user.
    host = daemon.api.create_host_config(
        mounts=mounts(launch),
        network_mode="none",
        mem_limit=memory,
        memswap_limit=memory,
        shm_size=_SHARED_MEMORY,
        auto_remove=True,
        cap_drop=["ALL"],
        # This affects only root, which then reads other users' files as it does on the host.
        cap_add=["DAC_OVERRIDE"],
        # Otherwise SELinux would want the user's folders relabelled.
        security_opt=["no-new-privileges", *(["label=disable"] if daemon.uses("selinux") else [])],
        userns_mode="host" if daemon.uses("userns") else None,
        group_add=[] if rootless else [str(group) for group in os.getgroups()],
        **gpu_request.host,
    )
    own = {"NVIDIA_VISIBLE_DEVICES": gpu_request.visible}
    if launch.gpu is not None:
        own |= {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility", "CUDA_VISIBLE_DEVICES": launch.gpu.uuid}
    # The image has no account for the user, and torch asks for a name and a home.
    account = {"USER": "trtmatrix", "HOME": str(launch.scratch), "TMPDIR": str(launch.scratch)}
    return {
        "command": ["python3", *launch.arguments],
        "user": "0:0" if rootless else f"{os.getuid()}:{os.getgid()}",
        "environment": {**DEFAULT_VARIABLES, **_LOCALE, **account, **variables, **own},
        "host_config": host,
        # As process 1 the supervisor ignores SIGTERM, and a Docker daemon that shuts down would wait for it.
        "stop_signal": "SIGKILL",
        "healthcheck": {"test": ["NONE"]},
        "use_config_proxy": False,
    }
