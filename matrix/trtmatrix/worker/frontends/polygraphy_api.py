"""Polygraphy's loaders and runner, which are what ``polygraphy run --trt`` calls."""

import contextlib
import importlib
import os
import re
from typing import Any, Dict, Iterator, Tuple

from .. import building, channel, layer_precisions
from ..job import Rejected, Unsupported
from ..library import TrtLibrary
from ..tensors import NUMPY_TYPES, Tensor, from_array, to_array
from .python_api import PythonApi


class Polygraphy(PythonApi):
    _runner: Any = None

    @classmethod
    def versions(cls, library: TrtLibrary) -> Dict[str, str]:
        _backend(library)
        return {"polygraphy": importlib.import_module("polygraphy").__version__}

    def build(self) -> None:
        backend = _backend(self.library)
        path = building.model_path(self.library, self.job)
        channel.enter("parse")
        layer_precisions.check_release(self.library, self.job)
        _ = self.library.builder  # While one builder lives, Polygraphy's own start at once.
        typing = {"strongly_typed": True} if self.library.strongly_typed else {}
        flags = building.parser_flags(self.library, self.job)
        with _as_rejections():
            loader = backend.NetworkFromOnnxPath(path, **typing, **({"flags": flags} if flags else {}))
            builder, network, parser = loader()
        channel.enter("build")
        with _as_rejections():
            config = self._configure(backend, builder, network, parser)
            timings = building.attach_timing_cache(self.library, config, self.job)
            building.save(backend.EngineBytesFromNetwork((builder, network, parser), config)(), self.job)
        building.save_timing_cache(self.library, timings, self.job)

    def infer(self, feeds: Dict[str, Tensor]) -> Dict[str, Tensor]:
        for io in self._execution.io_tensors():
            if io.dtype not in NUMPY_TYPES:
                raise Unsupported("Polygraphy's runner takes numpy arrays, and numpy has no " + io.dtype)
        with _as_rejections():
            if self._runner is None:
                runner = _backend(self.library).TrtRunner(self._execution.engine)
                runner.activate()
                self._runner = runner
            # Made while the last sample's still live: Polygraphy sets a shape tensor only if its address is new.
            self._arrays = {name: to_array(tensor).copy() for name, tensor in feeds.items()}
            outputs = self._runner.infer(self._arrays)
        return {name: from_array(values) for name, values in outputs.items()}

    def close(self) -> None:
        if self._runner is not None:
            with contextlib.suppress(Rejected), _as_rejections():  # After a CUDA fault even freeing fails.
                self._runner.deactivate()
        self._runner = None
        super().close()

    def _configure(self, backend: Any, builder: Any, network: Any, parser: Any) -> Any:
        profile = backend.Profile()
        for name, (bounds, _) in building.input_ranges(network, self.job).items():
            profile.add(name, *bounds)
        flag = building.precision_flag(self.library, self.job.precision)
        flags = {flag.lower(): True} if flag else {}
        has_tf32 = building.allows_tf32(self.library, self.job)
        config = backend.CreateConfig(profiles=[profile], tf32=has_tf32, **flags)(builder, network)
        # Polygraphy's own arguments replace the release's defaults, where a setting changes one of them.
        building.apply_settings(self.library, config, parser, self.job.settings)
        layer_precisions.apply(self.library.trt, network, config, self.job)
        return config

    def _deserialize(self) -> Tuple[Any, Any]:
        with _as_rejections(), open(self.job.engine, "rb") as saved:
            return None, _backend(self.library).EngineFromBytes(saved.read())()


def _backend(library: TrtLibrary) -> Any:
    if library.product == "tensorrt-rtx":
        os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = "1"
    try:
        version = importlib.import_module("polygraphy").__version__
    except ModuleNotFoundError as missing:
        if missing.name != "polygraphy":
            raise
        raise Unsupported("Polygraphy is not installed") from None
    if tuple(map(int, re.findall(r"\d+", version)[:2])) >= (0, 48) and not hasattr(library.trt, "TensorIOMode"):
        raise Unsupported(f"Polygraphy {version} needs TensorRT 8.5 or newer")
    backend = importlib.import_module("polygraphy.backend.trt")
    if not hasattr(backend, "EngineBytesFromNetwork"):
        raise Unsupported(f"Polygraphy {version} is too old to hand over a serialized engine")
    # TensorRT keeps the first logger that it is given.
    vars(importlib.import_module("polygraphy.backend.trt.util"))["TRT_LOGGER"] = library.logger
    importlib.import_module("polygraphy.logger").G_LOGGER.colors = False
    return backend


@contextlib.contextmanager
def _as_rejections() -> Iterator[None]:
    try:
        yield
    except importlib.import_module("polygraphy.exception").PolygraphyException as error:
        raise Rejected(" ".join(str(error).split())) from None
