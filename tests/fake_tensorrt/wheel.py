"""The fake TensorRT as a wheel, for tests that need a real install and a small one."""

import sysconfig
import zipfile

from fake_tensorrt import HERE

#: Imitates the builder's resources, which TensorRT loads only for the models that need them.
LIBRARY = "tensorrt/libnvinfer_builder_resource.so.10"

_INFO = "fake_tensorrt-1.0.dist-info"


def make_wheel(folder):
    files = {f"tensorrt/{path.name}": path.read_bytes() for path in (HERE / "site" / "tensorrt").glob("*.py")}
    files |= {
        LIBRARY: bytes(1 << 16),
        "fake_tensorrt.pth": sysconfig.get_path("purelib").encode(),  # for numpy, onnx and ONNX Runtime
        f"{_INFO}/METADATA": b"Metadata-Version: 2.1\nName: fake_tensorrt\nVersion: 1.0\n",
        f"{_INFO}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files |= {f"tensorrt/include/{number}.h": b"" for number in range(2000)}  # An install takes a moment.
    record = [f"{name},,{len(data)}" for name, data in files.items()]
    files[f"{_INFO}/RECORD"] = "\n".join([*record, f"{_INFO}/RECORD,,", ""]).encode()
    path = folder / "fake_tensorrt-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return path
