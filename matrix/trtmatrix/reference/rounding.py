"""Rounds the operands and results of each node as an engine of some precision might."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from trtmatrix.enums import Precision
from trtmatrix.graph.arrays import Array, with_tiny_values_raised
from trtmatrix.reference import operators
from trtmatrix.reference.evaluator import Evaluator, Value

#: Significant bits. FP32 has 24, but GPU kernels approximate division and functions, and the reference has errors too.
BITS: dict[Precision, int] = {"fp32": 19, "tf32": 11, "fp16": 11, "bf16": 8}
#: The spacing of the smallest values. FP32 kernels flush subnormal numbers to zero.
SMALLEST_STEP: dict[Precision, float] = {"fp32": 2.0**-126, "fp16": 2.0**-24, "bf16": 2.0**-126}

#: How many terms double the error of a sum. Tensor cores truncate an FP32 sum, so its error grows in step with the
#: terms. The others grow with the root. FP16 tensor cores may round the sum to FP16 after every 16 terms.
_FP32_PRODUCT_TERMS, _FP32_SUM_TERMS, _FP16_PRODUCT_TERMS = 256, 256, 64
#: The same, for a sum that is rounded to FP16 or BF16 after every term.
_SINGLE_TERMS = 4
#: For quantization to a float type, whose steps grow with the values.
_QUANTIZER_BITS = 9
_SMALL_INTEGER_BITS = 6
_FP16_SMALLEST_NORMAL = 2.0**-14
_FP32_MAX = float(np.finfo(np.float32).max)


def round_to_bits(array: Array, bits: int, *, scale: float = 1.0, truncate: bool = False, fp16: bool = False) -> Array:
    """Round to `bits` significant bits, on a grid that is stretched by `scale`, from 0.5 to 1.

    Each scale gives other errors. As in real rounding, equal values get equal errors and keep their order, which
    independent noise would not give. With `fp16`, small values become subnormal. Large values never overflow.
    """
    values = np.multiply(array, scale, out=np.empty(array.shape, np.float32), casting="unsafe")
    pattern, dropped = values.view(np.uint32), 24 - bits
    if not truncate:
        pattern += np.uint32(1 << (dropped - 1))
    pattern &= np.uint32((0xFFFFFFFF << dropped) & 0xFFFFFFFF)
    if fp16:
        step = np.float32(SMALLEST_STEP["fp16"])
        small = (values < _FP16_SMALLEST_NORMAL) & (values > -_FP16_SMALLEST_NORMAL)
        values[small] = np.rint(values[small] / step) * step
    values /= np.float32(scale)
    return _kept_finite(values, array)


def _kept_finite(noisy: Array, array: Array) -> Array:
    """Noise must not turn a mask of the lowest float into infinity."""
    if (overflowed := np.isinf(noisy)).any():
        noisy[overflowed] = np.where(np.isinf(array), array, np.clip(array, -_FP32_MAX, _FP32_MAX))[overflowed]
    return noisy.astype(array.dtype, copy=False)


def storage_of(value: Value, precision: Precision) -> Precision:
    """Return the type that an engine of this precision may keep the value in."""
    return value.narrow or (precision if precision in ("fp16", "bf16") else "fp32")


class Rounding:
    """One noisy run. Run 0 rounds to the nearest number, run 1 truncates TF32, and the others use random grids."""

    def __init__(self, evaluator: Evaluator, precision: Precision, run: int) -> None:
        self._evaluator, self._precision, self._run = evaluator, precision, run
        self._random = np.random.default_rng(run)

    def stored(self, value: Value) -> Value:
        """Return the value as the engine keeps it. FP32 holds an input or a weight exactly."""
        storage = storage_of(value, self._precision)
        return value if value.is_rounded or not value.is_float or storage == "fp32" else self._rounded(value)

    def inexact(self, value: Value) -> Value:
        """Return the value with a rounding error, even if its type holds it exactly. Round numbers stay as they are."""
        data, storage = value.data, storage_of(value, self._precision)
        if value.is_rounded or not _is_exact_in(data, BITS[storage], fp16=storage == "fp16"):
            return value if value.is_rounded else self._rounded(value)
        if not (_is_exact_in(data, _SMALL_INTEGER_BITS) or np.array_equal(data, np.rint(data))):
            data = round_to_bits(data, BITS[storage], scale=self._scale(), fp16=storage == "fp16")
        return Value(data, value.narrow, is_rounded=True)

    def step(self, node: ir.Node, operands: list[Value], terms: int) -> list[Value]:
        """Compute a node. `terms` is the number of errors that add up in each element of its result."""
        if node.op_type in operators.EXACT:
            floats = [each for each in operands if each.is_float]
            # A single number, such as a bound of Clip, is not worth rounding the whole result again.
            is_rounded = any(each.is_rounded for each in floats)
            is_rounded = is_rounded and all(each.is_rounded or each.data.size == 1 for each in floats)
            return [each._replace(is_rounded=is_rounded) for each in self._evaluator.compute(node, operands)]
        rounds_once = node.op_type in operators.ONE_STEP or (terms > 1 and node.op_type in operators.PLAIN_PRODUCTS)
        noisy = [self._operand(node, position, each, rounds_once) for position, each in enumerate(operands)]
        if node.op_type in operators.SQUARING and storage_of(noisy[0], self._precision) == "fp16":
            noisy[0] = self._through_square(noisy[0])
        if node.op_type in operators.QUANTIZERS and operands[0].is_rounded:
            noisy[0] = self._near_steps_moved(noisy)
        for position, each in enumerate(operands[: max(1, min(operators.factors(node), 2))] if terms > 1 else ()):
            if each.is_float and not _is_exact_in(each.data, _SMALL_INTEGER_BITS):
                noisy[position] = self._with_errors_of_sum(node, noisy, position, terms)
                break
        return [self._result(node, each) for each in self._evaluator.compute(node, noisy)]

    def _operand(self, node: ir.Node, position: int, value: Value, rounds_once: bool) -> Value:
        if not value.is_float or position in operators.PARAMETERS.get(node.op_type, ()):
            return value
        if position < operators.factors(node) and self._precision == "tf32" and value.narrow is None:
            return self._rounded(value, BITS["tf32"], truncate=self._run == 1)
        return value if value.is_rounded else self._rounded(value) if rounds_once else self.inexact(value)

    def _through_square(self, value: Value) -> Value:
        """Return the roots of the rounded squares. Only a square that is subnormal has more than the usual error."""
        if not value.is_float:
            return value
        squares = np.square(value.data)
        roots = np.sqrt(round_to_bits(np.asarray(squares), BITS["fp16"], scale=self._scale(), fp16=True))
        return value._replace(
            data=np.where(squares < _FP16_SMALLEST_NORMAL, np.copysign(roots, value.data), value.data)
        )

    def _with_errors_of_sum(self, node: ir.Node, operands: list[Value], position: int, terms: int) -> Value:
        """Partial sums are rounded too. Unlike the errors of x and -x, theirs do not cancel, and they may drift."""
        value = operands[position]
        storage, is_product = storage_of(value, self._precision), operators.factors(node) > 0
        growth = 1 + terms / _FP32_PRODUCT_TERMS if is_product else math.sqrt(1 + terms / _FP32_SUM_TERMS)
        drift = growth * 2.0 ** -BITS["fp32"]
        size = max(drift, 2.0 ** -BITS[storage])
        if is_product and storage == "fp16":
            size *= math.sqrt(1 + terms / _FP16_PRODUCT_TERMS)
            drift = size / 2
        if storage != "fp32" and operators.adds_singly(node, operands):
            size = 2.0 ** -BITS[storage] * math.sqrt(1 + terms / _SINGLE_TERMS)
        noisy = self._random.random(value.data.shape, np.float32)
        noisy *= 2 * size
        noisy += 1 - size + drift * self._random.uniform(-1, 1)
        noisy *= value.data
        return value._replace(data=_kept_finite(noisy, value.data))

    def _near_steps_moved(self, operands: list[Value]) -> Value:
        """Move each value by an eighth of a step, up in one run and down in the next, so that no flip is missed."""
        data = round_to_bits(operands[0].data, _QUANTIZER_BITS, scale=self._scale())
        size = np.abs(data).max(initial=0, where=np.isfinite(data)) / 1024
        if len(operands) > 1 and operands[1].is_float:
            size = min(size, np.abs(operands[1].data).min() / 8)
        signs = (np.arange(data.size).reshape(data.shape) + self._run) % 2 * 2 - 1
        return operands[0]._replace(data=np.asarray(data + size * signs, data.dtype))

    def _result(self, node: ir.Node, value: Value) -> Value:
        if not value.is_float:
            return value
        data, storage = value.data, storage_of(value, self._precision)
        if node.op_type in operators.OFFSET_BY_ONE or node.op_type in operators.APPROXIMATED:
            bits = BITS[storage if node.op_type in operators.OFFSET_BY_ONE else "fp32"]
            size = round_to_bits(np.asarray(np.abs(data) + 0.5), bits, scale=self._scale()) - 0.5
            bias = operators.BIASES.get(node.op_type, 2.0 ** -BITS["fp32"]) * self._random.uniform(-1, 1)
            data = np.asarray(np.copysign(size * (1 + bias), data), data.dtype)
        if node.op_type == "Softmax" and storage != "fp32":  # Its exponent is rounded, and is about log(result).
            exponents = np.log(data, out=np.zeros_like(data), where=data > 0)
            errors = exponents * 2.0 ** -BITS[storage] * self._random.uniform(-0.5, 0.5, data.shape)
            data = np.asarray(data * (1 + errors), data.dtype)
        if node.op_type in operators.TRANSFORMS and data.size:  # The error of an angle grows with the frequency.
            error = 2.0 ** -BITS["fp32"] * (1 + data.shape[-2] / 16) * np.sqrt(np.mean(np.square(data)))
            data = np.asarray(data + error * self._random.uniform(-1, 1, data.shape), data.dtype)
        return self._rounded(Value(data, value.narrow, is_rounded=True))

    def _rounded(self, value: Value, bits: int | None = None, *, truncate: bool = False) -> Value:
        storage = storage_of(value, self._precision)
        data, bits = value.data, bits or BITS[storage]
        if not _is_exact_in(data, bits, fp16=storage == "fp16"):
            data = data if value.is_rounded or storage != "fp16" else with_tiny_values_raised(data)
            data = round_to_bits(data, bits, scale=self._scale(), truncate=truncate, fp16=storage == "fp16")
        return Value(data, value.narrow, is_rounded=True)

    def _scale(self) -> float:
        return float(np.float32(self._random.uniform(0.5, 1.0))) if self._run else 1.0


def _is_exact_in(data: Array, bits: int, *, fp16: bool = False) -> bool:
    """A tensor of round numbers, such as a mask of zeros and ones, gets through an engine with no error."""
    parts = (data.reshape(-1)[:: data.size // 64 + 1], data)  # A few values decide it for most tensors.
    return all(np.array_equal(round_to_bits(part, bits, fp16=fp16), part) for part in parts)
