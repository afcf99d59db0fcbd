"""Reads the shapes and values that the user gave, and checks them against the model's inputs."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from onnx import TensorProto

from trtmatrix.config.case import Shape
from trtmatrix.errors import InputError, suggest
from trtmatrix.graph.arrays import Array, Arrays, is_exact, numpy_type
from trtmatrix.graph.input_hints import Input
from trtmatrix.sources.check_options import CheckOptions, Shapes, describe_shape

#: For the inputs of one sample together.
MAX_INPUT_BYTES = 4 << 30


@dataclass(frozen=True)
class SampleSpec:
    """What the user gave for one sample."""

    shapes: Shapes = field(default_factory=dict)
    values: Arrays = field(default_factory=dict)
    #: The sizes of single axes, by `Input.key`. Whole `shapes` win over them.
    axes: dict[str, int] = field(default_factory=dict)

    def as_axes(self, inputs: Sequence[Input]) -> SampleSpec:
        """Turn the shapes of dynamic inputs into sizes of axes. Those that follow from other axes are left out."""
        ports = [port for port in inputs if port.name in self.shapes and port.dynamic_axes]
        derived = {port.key(at) for port in ports for at, axis in port.dynamic_axes.items() if axis.is_derived}
        axes = {key: size for key, size in sizes_by_key(inputs, self).items() if key not in derived}
        turned = {port.name for port in ports}
        return SampleSpec({name: each for name, each in self.shapes.items() if name not in turned}, self.values, axes)

    def over(self, base: SampleSpec, inputs: Sequence[Input]) -> SampleSpec:
        """Take from `base` whatever this does not give."""
        base = base.as_axes(inputs) if self.axes else base
        return SampleSpec(base.shapes | self.shapes, base.values | self.values, base.axes | self.axes)


@dataclass(frozen=True)
class InputSpec:
    samples: list[SampleSpec]
    #: The min, opt and max shapes, if a range was asked for.
    bounds: list[SampleSpec]


def read_input_spec(inputs: Sequence[Input], check_options: CheckOptions) -> InputSpec:
    """Raises InputError if they do not fit the model."""
    ports = {each.name: each for each in inputs}
    samples = [_from_npz(Path(path), ports) for path in check_options.inputs]
    samples += [_from_shapes(shapes, ports, "--shapes") for shapes in check_options.shapes]
    for path, sample in zip(check_options.inputs, samples, strict=False) if check_options.reference_only else ():
        for name in (name for name in ports if name not in sample.values):
            raise InputError(f"{path} lacks the input '{name}'. Save each one, as numpy.savez(path, NAME=array).")
    bounds = _bounds(check_options, ports, samples)
    if bounds:
        for sample in samples:
            _check_within(sample, bounds, inputs)
        opt = bounds[1]
        samples = [each.over(opt, inputs) for each in samples] or [opt]
        samples += [] if check_options.inputs or check_options.raw_inputs else [bounds[0], bounds[2]]
    if check_options.raw_inputs:
        samples = [_with_raw(samples[0] if samples else SampleSpec(), check_options.raw_inputs, ports), *samples[1:]]
    for sample in samples or [SampleSpec()]:
        for port in inputs:
            if port.axes is None and port.can_be_fed and port.name not in sample.shapes:
                raise InputError(f"Input '{port.name}' has no declared rank. Give its sizes with --shapes.")
        check_bytes(inputs, {port.name: _min_shape(port, sample.axes) for port in inputs} | sample.shapes)
    return InputSpec(samples, bounds)


def sizes_by_key(inputs: Sequence[Input], given: SampleSpec) -> dict[str, int]:
    """Return the size of each dynamic axis that the user gave, by its name or as part of a shape."""
    ports = [port for port in inputs if port.name in given.shapes]
    return given.axes | {port.key(at): given.shapes[port.name][at] for port in ports for at in port.dynamic_axes}


def sample_bytes(inputs: Sequence[Input], shapes: Shapes) -> int:
    return sum(math.prod(shapes[port.name]) * dtype_of(port).itemsize for port in inputs if port.can_be_fed)


def check_bytes(inputs: Sequence[Input], shapes: Shapes) -> None:
    if (total := sample_bytes(inputs, shapes)) > MAX_INPUT_BYTES:
        raise InputError(f"The inputs would take {total >> 30:,} GiB, and the limit is {MAX_INPUT_BYTES >> 30} GiB.")


def dtype_of(port: Input) -> np.dtype[np.generic]:
    return numpy_type(port.element_type)


def _min_shape(port: Input, sizes: Mapping[str, int] = {}) -> Shape:
    axes = enumerate(port.axes or ())
    return tuple(sizes.get(port.key(at), 1) if axis.size is None else axis.size for at, axis in axes)


def _bounds(check_options: CheckOptions, ports: dict[str, Input], samples: list[SampleSpec]) -> list[SampleSpec]:
    low, opt, high = (
        _from_shapes(shapes, ports, f"--{bound}-shapes")
        for bound, shapes in (
            ("min", check_options.min_shapes),
            ("opt", check_options.opt_shapes),
            ("max", check_options.max_shapes),
        )
    )
    if not any(each.shapes or each.axes for each in (low, opt, high)):
        return []
    inputs, first = list(ports.values()), replace(samples[0], values={}) if samples else SampleSpec()
    opt = opt.over(first.over(high.over(low, inputs), inputs), inputs)
    bounds = [each.over(opt, inputs) for each in (low, opt, high)]
    _check_within(opt, bounds, inputs)
    return bounds


def _check_within(sample: SampleSpec, bounds: list[SampleSpec], inputs: Sequence[Input]) -> None:
    for name in sample.shapes.keys() & bounds[0].shapes.keys() & bounds[2].shapes.keys():
        low, shape, high = bounds[0].shapes[name], sample.shapes[name], bounds[2].shapes[name]
        if not (len(low) == len(shape) == len(high) and all(map(_is_ordered, low, shape, high))):
            span = f"{describe_shape(low)} to {describe_shape(high)}"
            raise InputError(f"Input '{name}': {describe_shape(shape)} does not lie in the range {span}.")
    least, sizes, most = (sizes_by_key(inputs, each) for each in (bounds[0], sample, bounds[2]))
    for key in sorted({*bounds[0].axes, *bounds[2].axes, *sample.axes} & least.keys() & sizes.keys() & most.keys()):
        if not _is_ordered(least[key], sizes[key], most[key]):
            raise InputError(f"Axis '{key}': {sizes[key]} does not lie in the range {least[key]} to {most[key]}.")


def _is_ordered(low: int, size: int, high: int) -> bool:
    return low <= size <= high


def _from_shapes(shapes: Shapes, ports: dict[str, Input], source: str) -> SampleSpec:
    given, names = SampleSpec(), _axis_names(ports.values())
    for written, shape in shapes.items():
        # An input wins over an axis of the same name, unless it holds that axis's size or cannot have this shape.
        own, axis = ports.get(written), names.get(written.replace(" ", ""))
        if axis and len(shape) == 1 and not (own and _fits(own, shape) and not _gives_values(own, shape)):
            given.axes[axis] = shape[0]
            if not (own and _gives_values(own, shape)):
                continue
        elif axis and not own:
            raise InputError(f"{source}: '{written}' is an axis, so it takes one size, as in {axis}=8.")
        elif names and not own and len(shape) == 1 and "*" not in written:
            choices = suggest(written, [*names.values(), *ports])
            raise InputError(f"{source}: the model has no input '{written}', and no such dynamic axis. {choices}")
        for port in _named(written, ports, source):
            if _gives_values(port, shape):
                given.values[port.name] = np.array(shape, dtype_of(port)).reshape(_min_shape(port))
            given.shapes[port.name] = _min_shape(port) if port.name in given.values else _fitting(port, shape, source)
    for name, size in sizes_by_key(list(ports.values()), given).items():
        if given.axes.get(name, size) != size:
            raise InputError(f"{source} gives the axis '{name}' two sizes, {given.axes[name]} and {size}.")
    return given


def _axis_names(inputs: Iterable[Input]) -> dict[str, str]:
    """Return the names that a user can give sizes to, by their spelling without spaces."""
    axes = [axis for port in inputs for axis in port.dynamic_axes.values()]
    names = [axis.name for axis in axes] + [term for axis in axes if axis.role != "total" for term in axis.terms]
    return {name.replace(" ", ""): name for name in names if name}


def _gives_values(port: Input, shape: Shape) -> bool:
    """For a shape tensor, trtexec's shape options hold the values themselves."""
    is_integer = port.element_type in (TensorProto.INT32, TensorProto.INT64)
    own = _min_shape(port)
    return is_integer and not port.is_dynamic and len(own) <= 1 and shape != own and len(shape) == math.prod(own)


def _named(written: str, ports: dict[str, Input], source: str) -> list[Input]:
    names = [written] if written in ports else [name for name in ports if "*" in written and fnmatchcase(name, written)]
    if not names:
        raise InputError(f"{source}: the model has no input '{written}'. {suggest(written, ports)}")
    for name in names:
        if not ports[name].can_be_fed:
            raise InputError(f"{source}: input '{name}' is not a tensor of numbers, so no engine can be given it.")
    return [ports[name] for name in names]


def _fits(port: Input, shape: Shape) -> bool:
    axes = port.axes
    return axes is None or (
        len(axes) == len(shape) and all(axis.size in (None, size) for axis, size in zip(axes, shape, strict=True))
    )


def _fitting(port: Input, shape: Shape, source: str) -> Shape:
    if not _fits(port, shape):
        raise InputError(f"{source}: input '{port.name}' is {port.declared}, so {describe_shape(shape)} does not fit.")
    return shape


def _from_npz(path: Path, ports: dict[str, Input]) -> SampleSpec:
    given = SampleSpec()
    for name, array in load_npz(path, ports).items():
        port = _named(name, ports, str(path))[0]
        given.shapes[port.name] = _fitting(port, array.shape, str(path))
        given.values[port.name] = _converted(array, port, path)
    return given


def load_npz(path: Path, names: Collection[str]) -> Arrays:
    """Read the arrays of a file. If one is wanted and one was saved without a name, it gets that of `names`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 2 * MAX_INPUT_BYTES:
                raise InputError(f"{path} holds more than the limit of {MAX_INPUT_BYTES >> 30} GiB of arrays.")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error):
        arrays = {}
    if not arrays:
        raise InputError(f"{path} is not a .npz of arrays of numbers. Write it with numpy.savez(path, NAME=array).")
    return {next(iter(names)): arrays["arr_0"]} if len(names) == 1 and list(arrays) == ["arr_0"] else arrays


def _converted(array: Array, port: Input, path: Path) -> Array:
    wanted = dtype_of(port)
    if array.dtype.kind == "V" and array.itemsize == wanted.itemsize and wanted.isbuiltin != 1:
        return array.view(wanted)  # numpy saves bfloat16 as bare bytes.
    if array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = array.astype(wanted, order="C", copy=False)
        if not is_exact(converted) or np.array_equal(converted, array):
            return converted
    raise InputError(f"{path}: input '{port.name}' is {wanted}, which cannot hold these {array.dtype} values.")


def _with_raw(sample: SampleSpec, files: dict[str, str], ports: dict[str, Input]) -> SampleSpec:
    given = SampleSpec(dict(sample.shapes), dict(sample.values), sample.axes)
    sizes = sizes_by_key(list(ports.values()), sample)
    for written, path in files.items():
        for port in _named(written, ports, "--loadInputs"):
            is_sized = port.axes is not None and all(port.key(at) in sizes for at in port.dynamic_axes)
            if not is_sized and port.name not in given.shapes:
                raise InputError(f"--loadInputs: input '{port.name}' is dynamic, so it needs --shapes too.")
            shape, dtype = given.shapes.setdefault(port.name, _min_shape(port, sizes)), dtype_of(port)
            size, count = Path(path).stat().st_size, math.prod(shape)
            # Up to 8.6 an engine takes 64-bit integers as 32-bit ones, and so do the files made for it.
            stored = np.dtype(np.int32) if dtype == np.int64 and size == 4 * count else dtype
            if size != count * stored.itemsize:
                raise InputError(f"{path} has {size:,} bytes, and '{port.name}' takes {count * dtype.itemsize:,}.")
            given.values[port.name] = np.fromfile(path, stored).astype(dtype).reshape(shape)
    return given
