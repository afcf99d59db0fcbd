"""Turns the shape options and ``--inputs`` into the samples and the dynamic axes of a user's module."""

import zipfile
from fnmatch import fnmatchcase
from typing import Any, Dict, List, NamedTuple, Sequence, Tuple

import numpy as np

Shape = Tuple[int, ...]
Shapes = Dict[str, Shape]

_BOUNDS = ("min", "opt", "max")
_BATCH_NAMES = ("batch", "batch_size")


class OptionError(Exception):
    """The options do not fit the module's inputs."""


class Sample(NamedTuple):
    #: Of every input.
    shapes: Shapes
    #: Of the inputs for which the user gave values. The others repeat the example's.
    values: Dict[str, Any]


class SamplePlan(NamedTuple):
    samples: List[Sample]
    #: The names of the dynamic axes, by input and axis.
    axes: Dict[str, Dict[int, str]]
    #: ``min``, ``opt`` and ``max`` by input. Empty unless a range was asked for.
    profile: Dict[str, Dict[str, Sequence[int]]]
    #: The sizes to trace the module at.
    traced: Sample
    example: Sample


def plan_samples(example: Shapes, options: Dict[str, Any]) -> SamplePlan:
    """An axis is dynamic if the options give it any size but the example's. `options` holds `CheckOptions`."""
    files = [_read_npz(path, example) for path in options["inputs"]]
    given = [Sample({name: array.shape for name, array in values.items()}, values) for values in files]
    given += [Sample(_resolved(shapes, example, "--shapes"), {}) for shapes in options["shapes"]]
    low, opt, high = (_resolved(options[bound + "_shapes"], example, f"--{bound}-shapes") for bound in _BOUNDS)
    ranged = {**low, **high, **opt}
    # Where a range has no opt sizes, those of the first sample serve, or else the example's if they lie within it.
    inside = {name: example[name] for name in ranged if _is_within(example[name], low.get(name), high.get(name))}
    opt = {**example, **ranged, **inside, **(given[0].shapes if given else {}), **opt}
    bounds = [{**opt, **low}, opt, {**opt, **high}]
    base = {**example, **{name: opt[name] for name in ranged}}
    samples = [Sample({**base, **each.shapes}, each.values) for each in given] or [Sample(opt, {})]
    for shapes in (opt, *(each.shapes for each in samples)):
        for name in ranged:
            if not _is_within(shapes[name], bounds[0][name], bounds[2][name]):
                span = f"{describe(bounds[0][name])} to {describe(bounds[2][name])}"
                raise OptionError(f"input '{name}': {describe(shapes[name])} does not lie in the range {span}")
    for shapes in (bounds[0], bounds[2]) if ranged and not files else ():
        is_empty = any(0 in shapes[name] for name in ranged)
        if not is_empty and all(shapes != each.shapes for each in samples):
            samples.append(Sample(shapes, {}))

    axes = _dynamic_axes([example, *(each.shapes for each in samples), *(bounds if ranged else ())])
    profile: Any = {name: {bound: shapes[name] for bound, shapes in zip(_BOUNDS, bounds)} for name in ranged}
    return SamplePlan(samples, axes, profile, _traced(example, samples, axes), Sample(example, {}))


def describe(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _is_within(shape: Shape, low: Any, high: Any) -> bool:
    return all(least <= size <= most for least, size, most in zip(low or shape, shape, high or shape))


def _resolved(shapes: Dict[str, Sequence[int]], example: Shapes, source: str) -> Shapes:
    resolved: Shapes = {}
    for written, shape in shapes.items():
        if written in _BATCH_NAMES and written not in example and len(shape) == 1:
            resolved = {**_with_batch(example, shape[0]), **resolved}
            continue
        matching = [name for name in example if "*" in written and fnmatchcase(name, written)]
        names = [written] if written in example else matching
        if not names:
            known = ",".join(f"{name}:{describe(sizes)}" for name, sizes in example.items())
            raise OptionError(f"{source}: the module has no input '{written}'. Its example inputs are {known}")
        for name in names:
            own = example[name]
            if len(shape) != len(own) or any(size and not known for size, known in zip(shape, own)):
                raise OptionError(f"{source}: input '{name}' is {describe(own)}, so {describe(shape)} does not fit")
            resolved[name] = tuple(shape)
    return resolved


def _with_batch(example: Shapes, size: int) -> Shapes:
    """A module's axes have no names. The batch is the first axis of each input that starts like the first input."""
    first = next((shape[:1] for shape in example.values() if shape), (0,))
    if first == (0,):
        raise OptionError("the example inputs have no batch axis")
    return {name: (size, *shape[1:]) for name, shape in example.items() if shape[:1] == first}


def _read_npz(path: str, example: Shapes) -> Dict[str, Any]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise OptionError(f"{path} cannot be read: {error.strerror}") from None
    except (OSError, ValueError, EOFError, AttributeError, TypeError, zipfile.BadZipFile):
        arrays = {}
    if not arrays or not all(isinstance(each, np.ndarray) and each.dtype.kind in "biuf" for each in arrays.values()):
        raise OptionError(f"{path} is not a .npz of arrays of numbers. Write it with numpy.savez(path, NAME=array)")
    if len(example) == 1 and list(arrays) == ["arr_0"]:
        arrays = dict.fromkeys(example, arrays["arr_0"])
    return {
        name: array for written, array in arrays.items() for name in _resolved({written: array.shape}, example, path)
    }


def _dynamic_axes(every: List[Shapes]) -> Dict[str, Dict[int, str]]:
    """Axes whose sizes are equal throughout get one name, as the batch axes of two inputs do."""
    names: Dict[Tuple[int, ...], str] = {}
    axes: Dict[str, Dict[int, str]] = {}
    for name in every[0]:
        for axis, sizes in enumerate(zip(*(shapes[name] for shapes in every))):
            if len(set(sizes)) > 1:
                axes.setdefault(name, {})[axis] = names.setdefault(sizes, f"size_{len(names)}")
    return axes


def _traced(example: Shapes, samples: List[Sample], axes: Dict[str, Dict[int, str]]) -> Sample:
    """Prefer the example. But an exporter may make a constant of a size of 0 or 1, even on a dynamic axis."""

    def small_axes(sample: Sample) -> int:
        return sum(sample.shapes[name][axis] < 2 for name in axes for axis in axes[name])

    return min([Sample(example, {}), *samples], key=small_axes)
