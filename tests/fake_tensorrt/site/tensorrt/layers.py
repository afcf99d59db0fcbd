"""The layers of a network, one for each node, and the builder's rules for their precisions."""

from .basics import DataType
from .graph import Tensor
from .release import Bound, only

_CONSTRAINTS = {"OBEY_PRECISION_CONSTRAINTS", "PREFER_PRECISION_CONSTRAINTS"}
_FLAGS = {"HALF": "FP16", "BF16": "BF16", "INT8": "INT8"}


class ILayer(Bound):
    name = num_inputs = num_outputs = None

    def __init__(self, node, values):
        self.name = node.name or "node_of_" + node.output[0]
        self._inputs, self._outputs = (
            [Tensor(values[name], False) for name in names if name in values] for names in (node.input, node.output)
        )
        self.num_inputs, self.num_outputs = len(self._inputs), len(self._outputs)
        self._precision, self._output_types = None, {}

    def get_input(self, index):
        return self._inputs[index]

    def get_output(self, index):
        return self._outputs[index]

    precision = only(before=(11,))(
        property(lambda self: self._precision or DataType.FLOAT, lambda self, kind: setattr(self, "_precision", kind))
    )

    @only(before=(11,))
    def set_output_type(self, index, kind):
        self._output_types[index] = kind

    def _types(self):
        """Return the names of its precision and its output types, with None where none was set."""
        kinds = [self._precision, *map(self._output_types.get, range(self.num_outputs))]
        return [kind and kind.name for kind in kinds]


def followed_types(layers, flags):
    """Return the types that were set, by layer. Without a constraint flag the builder is free to ignore them."""
    return {layer.name: layer._types() for layer in layers if any(layer._types()) and flags & _CONSTRAINTS}


def type_problem(layers, flags):
    for layer in layers:
        for kind in filter(None, layer._types()):
            if kind in _FLAGS and _FLAGS[kind] not in flags:
                return f"{_FLAGS[kind]} has been set for a layer or layer output, but is not configured in the builder"
            is_integer = all(each.dtype.name.startswith("INT") for each in layer._inputs + layer._outputs)
            if is_integer and kind in ("FLOAT", "HALF", "BF16"):
                return f"{layer.name}: cannot use precision {kind} for a layer that computes indices"
    return None
