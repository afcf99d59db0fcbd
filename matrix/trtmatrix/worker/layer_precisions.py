"""Sets the precisions and output types of single layers, by the rules of trtexec's ``--layerPrecisions``.

The main process imports this module at startup, so it must not import numpy.
"""

import re
from typing import TYPE_CHECKING, Any, Collection, Dict, List, Mapping, Optional, Tuple

from . import channel
from .job import Job, Unsupported

if TYPE_CHECKING:
    from .library import TrtLibrary

#: trtexec's flag for each setting that is a table of layers.
LAYER_FLAGS = {"layer_precisions": "--layerPrecisions", "layer_output_types": "--layerOutputTypes"}

#: The members of ``trt.DataType`` that are not named as in trtexec.
_DATA_TYPES = {"fp32": "FLOAT", "fp16": "HALF"}
#: A wildcard leaves alone the layers that work on these types.
_EXACT_TYPES = ("INT32", "INT64", "BOOL", "UINT8")
_NEED_A_FLAG = {"fp16", "bf16", "int8", "fp8"}
_NOTE_MARK = "[W] trtmatrix: "


def _matching_name(layer: str, names: Collection[str]) -> Optional[str]:
    """Return the name that applies to a layer: its own, or else the longest one with a ``*`` that matches."""
    if layer in names:
        return layer
    return max((name for name in names if _matches(name, layer)), key=lambda name: (len(name), name), default=None)


def _matches(name: str, layer: str) -> bool:
    start, star, end = name.partition("*")
    return layer.startswith(start) and layer[len(start) :].endswith(end) if star else name == layer


def _allowed(table: Mapping[str, str], precision: str) -> Dict[str, str]:
    """Leave out the types whose builder flag is not set. trtmatrix sets one flag, where trtexec may set several."""
    lacking = _NEED_A_FLAG - {precision}
    return {name: types for name, types in table.items() if lacking.isdisjoint(types.split("+"))}


def _constraints(settings: Mapping[str, Any]) -> str:
    chosen: str = settings.get("precision_constraints", "none")
    return "" if chosen == "none" else chosen


def check_release(library: "TrtLibrary", job: Job) -> None:
    """Raise `Unsupported` for the first of these settings that the release lacks. It needs no parsed model."""
    has_constraints = hasattr(library.trt.BuilderFlag, "OBEY_PRECISION_CONSTRAINTS") and not library.strongly_typed
    for key in () if job.parse_only else (*LAYER_FLAGS, "precision_constraints"):
        if job.settings.get(key) and not has_constraints:
            cause = "takes precision from the graph" if library.strongly_typed else "is older than 8.2"
            raise Unsupported(f"this release {cause}, and has no {key}", setting=[key])
        for name, types in job.settings.get(key, {}).items() if key in LAYER_FLAGS else ():
            # An older trtexec takes such a name literally. No attribute shows that, only the release's number.
            if "*" in name and name != "*" and library.release < (9,):
                raise Unsupported(f"this release takes * only as a whole name, not in '{name}'", setting=[key, name])
            for kind in types.split("+"):
                if _data_type(library.trt, kind) is None:
                    raise Unsupported("this release has no type " + kind, setting=[key, name])


def apply(trt: Any, network: Any, config: Any, job: Job) -> None:
    settings = job.settings
    report_unused(network, job)
    if not _constraints(settings):
        return
    config.set_flag(getattr(trt.BuilderFlag, _constraints(settings).upper() + "_PRECISION_CONSTRAINTS"))
    precisions, output_types = (_allowed(settings.get(key, {}), job.precision) for key in LAYER_FLAGS)
    for layer in _layers(network):
        name = _name_for(layer, precisions)
        if name is not None:
            layer.precision = _data_type(trt, precisions[name])
        name = _name_for(layer, output_types)
        if name is not None:
            types = output_types[name].split("+")
            if len(types) not in (1, layer.num_outputs):
                message = f"layer '{layer.name}' has {layer.num_outputs} outputs, and is given {len(types)} types"
                raise Unsupported(message, advice="Give one type, or one for each output.")
            for index in range(layer.num_outputs):
                layer.set_output_type(index, _data_type(trt, types[index % len(types)]))


def report_unused(network: Any, job: Job) -> None:
    """Log the names that have no effect, for `unused_names`."""
    for key in filter(job.settings.get, LAYER_FLAGS):
        table, layers = job.settings[key], [layer.name for layer in _layers(network)]
        allowed = _allowed(table, job.precision)
        reasons = {
            f"the build's precision is {job.precision}": table.keys() - allowed.keys(),
            "no layer has the name": {name for name in allowed if not any(_matches(name, each) for each in layers)},
        }
        if not _constraints(job.settings):
            reasons = {"precision_constraints is 'none'": table.keys()}
        for reason, names in reasons.items():
            if names:
                items = ",".join(f"{name}:{table[name]}" for name in sorted(names))
                channel.log(f"{_NOTE_MARK}Not applied, since {reason}: {key}={items}")


def unused_names(log: str) -> Tuple[str, ...]:
    """Return the sentences that `report_unused` logged."""
    return tuple(sorted(set(re.findall("^" + re.escape(_NOTE_MARK) + "(.*)$", log, re.MULTILINE))))


def trtexec_flags(settings: Mapping[str, Any], precision: str) -> Dict[str, str]:
    """Return trtexec's flag for each of these settings that is given."""
    tables = {key: _allowed(settings.get(key, {}), precision) for key in LAYER_FLAGS}
    flags = {
        key: LAYER_FLAGS[key] + "=" + ",".join(f"{name}:{types}" for name, types in table.items())
        for key, table in tables.items()
        if table
    }
    if _constraints(settings):
        flags["precision_constraints"] = "--precisionConstraints=" + _constraints(settings)
    return flags


def _layers(network: Any) -> List[Any]:
    return [network.get_layer(index) for index in range(network.num_layers)]


def _name_for(layer: Any, names: Collection[str]) -> Optional[str]:
    name = _matching_name(layer.name, names)
    return name if name in (None, layer.name) or _computes_floats(layer) else None


def _computes_floats(layer: Any) -> bool:
    """The builder refuses a float precision for a layer that works on shapes, indices or Booleans."""
    first = layer.get_input(0) if layer.num_inputs else None
    if layer.precision.name in _EXACT_TYPES or (first is not None and first.is_shape_tensor):
        return False
    tensors = [first, layer.get_output(0) if layer.num_outputs else None]
    return any(tensor is not None and tensor.dtype.name not in _EXACT_TYPES for tensor in tensors)


def _data_type(trt: Any, kind: str) -> Any:
    return getattr(trt.DataType, _DATA_TYPES.get(kind, kind.upper()), None)
