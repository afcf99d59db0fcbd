"""The few CUDA calls that running an engine needs. They use the driver library, which every GPU host has."""

import contextlib
import ctypes
import re
from typing import Any, Dict, List, Tuple

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_VERSION_SOURCES = (
    ("/proc/driver/nvidia/version", rb"Kernel Module.*?\s(\d{3}\.[\d.]+)"),
    ("/proc/self/maps", rb"libcuda\.so\.(\d{3}[\d.]*)"),
)


class CudaError(Exception):
    """One of our own calls to the driver failed. Not a RuntimeError, which means that TensorRT rejected the model."""


class Driver:
    """The CUDA driver. Raises OSError or CudaError where there is none, or no GPU."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)

    def call(self, function: str, *arguments: Any) -> None:
        status = getattr(self._library, function)(*arguments)
        if status != 0:
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(status, ctypes.byref(name))
            raise CudaError("{} failed: {} ({})".format(function, (name.value or b"unknown").decode(), status))

    def get(self, kind: Any, function: str, *arguments: Any) -> int:
        """Call a function whose first argument receives a value of type `kind`, and return that."""
        value = kind()
        self.call(function, ctypes.byref(value), *arguments)
        return value.value or 0

    def describe(self, index: int) -> Dict[str, Any]:
        device = self.get(ctypes.c_int, "cuDeviceGet", index)
        name, identifier = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        self.call("cuDeviceGetName", name, len(name), device)
        # The first version names the whole GPU, where the second names the MIG instance that this process can use.
        self.call("cuDeviceGetUuid", identifier, device)
        whole = identifier.raw
        if hasattr(self._library, "cuDeviceGetUuid_v2"):
            self.call("cuDeviceGetUuid_v2", identifier, device)
        kind = "GPU" if identifier.raw == whole else "MIG"
        digits = identifier.raw.hex()
        capability = (
            self.get(ctypes.c_int, "cuDeviceGetAttribute", part, device)
            for part in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
        )
        return {
            "uuid": "-".join([kind, digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]]),
            "name": name.value.decode(),
            "compute_capability": "{}.{}".format(*capability),
            "memory": self.get(ctypes.c_size_t, "cuDeviceTotalMem_v2", device),
            "driver": self._version(),
        }

    def _version(self) -> str:
        # The API only tells which CUDA it supports. The kernel module comes first, since under forward compatibility
        # the library is the image's own copy, with a number that the host's driver does not have.
        for path, pattern in _VERSION_SOURCES:
            with contextlib.suppress(OSError), open(path, "rb") as source:
                found = re.search(pattern, source.read())
                if found:
                    return found.group(1).decode()
        cuda = self.get(ctypes.c_int, "cuDriverGetVersion")
        return f"CUDA {cuda // 1000}.{cuda % 1000 // 10}"


def list_gpus() -> Tuple[List[Dict[str, Any]], str]:
    """Return the visible GPUs, and the driver's error if it could not list them."""
    try:
        driver = Driver()
        return [driver.describe(index) for index in range(driver.get(ctypes.c_int, "cuDeviceGetCount"))], ""
    except (OSError, CudaError) as error:
        return [], str(error)


class Device:
    """The first visible GPU, in the context that TensorRT uses, with one stream."""

    def __init__(self) -> None:
        self._driver = driver = Driver()
        context = driver.get(ctypes.c_void_p, "cuDevicePrimaryCtxRetain", driver.get(ctypes.c_int, "cuDeviceGet", 0))
        if not driver.get(ctypes.c_void_p, "cuCtxGetCurrent"):  # PyCUDA makes its own, which TensorRT then uses.
            driver.call("cuCtxSetCurrent", ctypes.c_void_p(context))
        self.stream = driver.get(ctypes.c_void_p, "cuStreamCreate", 0)
        # Never freed. Otherwise the driver would map and unmap its block for small allocations again and again.
        driver.get(ctypes.c_uint64, "cuMemAlloc_v2", ctypes.c_size_t(1))
        self._on_device: List[int] = []
        self._on_host: List[int] = []

    def allocate(self, size: int, fill: int, on_host: bool = False) -> int:
        """Return the address of `size` bytes set to `fill`. Host memory is pinned, so the GPU can read it too."""
        size = max(size, 1)  # TensorRT needs an address even for an empty tensor.
        function = "cuMemAllocHost_v2" if on_host else "cuMemAlloc_v2"
        address = self._driver.get(ctypes.c_uint64, function, ctypes.c_size_t(size))
        if on_host:
            self._on_host.append(address)
            ctypes.memset(address, fill, size)
        else:
            self._on_device.append(address)
            self._driver.call("cuMemsetD8_v2", ctypes.c_uint64(address), ctypes.c_ubyte(fill), ctypes.c_size_t(size))
            self.synchronize()
        return address

    def upload(self, data: bytes, on_host: bool = False) -> int:
        address = self.allocate(len(data), 0, on_host)
        if on_host:
            ctypes.memmove(address, data, len(data))
        elif data:
            self._driver.call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), data, ctypes.c_size_t(len(data)))
        return address

    def download(self, address: int, size: int) -> bytes:
        if address in self._on_host:
            return ctypes.string_at(address, size)
        buffer = ctypes.create_string_buffer(size)
        if size:
            self._driver.call("cuMemcpyDtoH_v2", buffer, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return buffer.raw

    def synchronize(self) -> None:
        """Wait for the GPU. After a fault such as an illegal address every later call raises."""
        self._driver.call("cuCtxSynchronize")

    def free_all(self) -> None:
        while self._on_device:
            self._driver.call("cuMemFree_v2", ctypes.c_uint64(self._on_device.pop()))
        while self._on_host:
            self._driver.call("cuMemFreeHost", ctypes.c_uint64(self._on_host.pop()))
