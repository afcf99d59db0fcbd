"""Matrix products, recurrent layers and attention."""

from __future__ import annotations

from trtmatrix.sources.generated import values as draw
from trtmatrix.sources.generated.choices import UnfitError
from trtmatrix.sources.generated.draft import AXIS_RANKS, NodeDraft
from trtmatrix.sources.generated.recipes.registry import recipe

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_ACTIVATIONS = {"RNN": ["Relu"], "GRU": ["Sigmoid", "Softsign"], "LSTM": ["Sigmoid", "Softsign", "Relu"]}
_EQUATIONS = {
    1: ("i,i->", "i,j->ij", "i->"),
    2: ("ij,jk->ik", "ij->ji", "ij->i", "ij,ij->ij", "ij,j->i", "ij,jk", "ij,kj,kl->il", "ii->i"),
    3: ("bij,bjk->bik", "bij,jk->bik", "bij->jb", "...ij,...jk->...ik", "bij,bij->b", "BIJ,BKJ->BIK"),
    4: ("bhqd,bhkd->bhqk", "bchw,kc->bkhw", "...i->...", "bhwc,hkc->bhwk"),
}


@recipe("MatMul", models=130)
def matmul(node: NodeDraft) -> None:
    *batch, inner = node.first(AXIS_RANKS).shape
    forms = {"matrix": (), "same batch": batch[:-1], "batch of one": [1] * len(batch[:-1]), "larger": (2, *batch[:-1])}
    form = node.choose("second", [*forms, "vector"])
    shape = (inner,) if form == "vector" else (*forms[form], inner, node.size("columns", (2, 3, 1, inner, 16)))
    node.operand(shape, draw.weights)


@recipe("MatMulInteger", models=24)
def matmul_integer(node: NodeDraft) -> None:
    matmul(node)
    node.parameter("a_zero_point", 1, needed=False)
    node.parameter("b_zero_point", 2, needed=False)


@recipe("Gemm", models=110)
def gemm(node: NodeDraft) -> None:
    x = node.first((2,))
    rows, inner = x.shape[::-1] if node.attribute("transA", (0, 1)) else x.shape
    columns = node.size("columns", (2, 3, 1, 16))
    node.weight("B", (columns, inner) if node.attribute("transB", (0, 1)) else (inner, columns))
    node.weight("C", node.broadcastable((rows, columns), both_ways=False), draw.normal)
    for name in ("alpha", "beta"):
        node.attribute(name, (0.5, 0.0) if draw.is_float(x.dtype) else (2.0,))


@recipe("Einsum", models=110)
def einsum(node: NodeDraft) -> None:
    x = node.first(tuple(_EQUATIONS))
    equation = node.attribute("equation", _EQUATIONS[x.rank])
    first, *others = equation.partition("->")[0].replace("...", "z" * (x.rank - 2 if "," in equation else 0)).split(",")
    if equation == "ii->i" and node.source:
        raise UnfitError("the matrix must be square")
    if equation == "ii->i":
        node.inputs[0] = x._replace(shape=(x.shape[0],) * 2)
    sizes = dict(zip(first, x.shape, strict=False))
    for letters in others:
        node.operand([sizes.get(letter, 3) for letter in letters], draw.weights)


@recipe("Det", models=16)
def determinant(node: NodeDraft) -> None:
    node.first((2, 3), shape=node.choose("matrices", ((2, 2), (3, 3), (2, 3, 3), (2, 1, 4, 4))))


@recipe(*_GATES, models=60)
def recurrent(node: NodeDraft) -> None:
    x = node.first((3,))
    layout = node.attribute("layout", (0, 1), 0)
    (batch, steps) = x.shape[:2] if layout else x.shape[1::-1]
    # Some releases hang on the last two, and each hang takes long.
    direction = node.choose("direction", ("omitted", "forward", "reverse", "bidirectional"), (4, 4, 1, 1))
    node.set("direction", None if direction == "omitted" else direction)
    directions = 1 + (direction == "bidirectional")
    node.set("hidden_size", hidden := node.size("hidden", (2, 3, 1, 8)))
    rows = _GATES[node.operator] * hidden
    node.weight("W", (directions, rows, x.shape[2]))
    node.weight("R", (directions, rows, hidden))
    node.weight("B", (directions, 2 * rows), draw.normal)
    if node.choose("lengths", ("whole", "given"), (4, 1)) == "given":
        node.operand((batch,), lambda rng, shape, _: rng.randint(1, steps + 1, shape), at="sequence_lens", needed=True)
    for name in ("initial_h", "initial_c"):
        node.operand((batch, directions, hidden) if layout else (directions, batch, hidden), at=name)
    extras = ["none", "activations", "clip", *(("P", "input_forget") if node.operator == "LSTM" else ())]
    extra = node.choose("extra", extras, [6, *[1] * (len(extras) - 1)])
    if extra == "P":
        node.operand((directions, 3 * hidden), at="P", needed=True)
    elif extra != "none":
        node.set(extra, {"activations": _ACTIVATIONS[node.operator] * directions, "clip": 0.5}.get(extra, 1))
    # The specification does not say whether the cell state is clipped before its activation.
    node.is_defined = (node.operator, extra) != ("LSTM", "clip")
    forms = {"sequence": [True], "state": [False, True], "all": [True] * (3 if node.operator == "LSTM" else 2)}
    node.outputs = forms[node.choose("outputs", list(forms))]


@recipe("Attention", models=130)
def attention(node: NodeDraft) -> None:
    node.type_weights |= {"int32": 0.15, "int64": 0.15}
    rank, size = node.choose("rank", (4, 3)), node.choose("head size", (16, 64, 5))
    heads, shared = node.choose("heads", ((2, 2), (4, 2), (2, 1)))
    queries, keys = node.choose("lengths", ((4, 4), (3, 6), (1, 6)))

    def shape(count: int, length: int) -> tuple[int, ...]:
        return (2, count, length, size) if rank == 4 else (2, length, count * size)

    x = node.first((rank,), shape=shape(heads, queries))
    node.operand(shape(shared, keys), draw.below_one)
    node.type_weights |= {name: 0 for name in ("float", "float16", "bfloat16", "double") if name != x.dtype}
    node.operand(shape(shared, keys), draw.below_one)
    if rank == 3:
        node.set("q_num_heads", heads)
        node.set("kv_num_heads", shared)
    extra = node.choose("extra", ("none", "attn_mask", "past", "softcap", "scores"), (4, 3, 1, 1, 1))
    if extra == "attn_mask":
        node.operand((queries, keys), draw.positive, at=extra, needed=True)
    for name in ("past_key", "past_value") if extra == "past" else ():
        node.operand((2, shared, 2, size), draw.below_one, at=name, needed=True)
    node.outputs = {"past": [True] * 3, "scores": [True, False, False, True]}.get(extra, [True])
    node.set("softcap", 2.0 if extra == "softcap" else None)
    node.attribute("qk_matmul_output_mode", (0, 3) if extra == "scores" else ())
    node.attribute("is_causal", (0, 1))
    node.attribute("scale", (0.25,))


@recipe("RotaryEmbedding", models=56)
def rotary_embedding(node: NodeDraft) -> None:
    rank = node.choose("rank", (4, 3))
    node.first((rank,), shape=(2, 3, 5, 8) if rank == 4 else (2, 5, 24))
    node.set("num_heads", 3 if rank == 3 else None)
    half = (node.attribute("rotary_embedding_dim", (0, 4)) or 8) // 2
    has_positions = node.choose("positions", (True, False))
    for name in ("cos_cache", "sin_cache"):
        node.weight(name, (9, half) if has_positions else (2, 5, half), draw.below_one)
    if has_positions:
        node.operand((2, 5), draw.indices(9), needed=True)
