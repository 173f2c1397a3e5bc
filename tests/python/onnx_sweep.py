"""Every bitwise and logical op on every integer type and bool, over awkward shapes, with NumPy's answers."""

from collections.abc import Iterator

import numpy as np
from onnx import helper
from onnx_kit import Case, Data, declared, model_of

INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
# From this opset on, BitShift takes signed types, and defines counts that are negative or not below the width.
FULL_SHIFT_OPSET = 28
SHAPES = {
    **{f"length{length}": ((length,), (length,)) for length in (255, 256, 257, 1025)},
    "scalars": ((), ()),
    "scalar_first": ((), (2, 9)),
    "scalar_second": ((2, 9), ()),
    "column_first": ((5, 1), (5, 6)),
    "column_second": ((5, 6), (5, 1)),
    "rank8": ((1, 2, 1, 3, 2, 1, 1, 3), (2, 1, 2, 1, 1, 3, 1, 3)),
    "empty": ((3, 0, 2), (1, 2)),
}
BITWISE = {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}
LOGICAL = {"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor}


def edges(dtype: str) -> np.ndarray:
    """Each end of the signed and unsigned ranges, the seam between a 64-bit value's words, and 12 and 10."""
    width = np.iinfo(dtype).bits
    near = [(1 << at) + step for at in (0, width // 2, width - 1, width) for step in (-1, 0, 1)]
    return np.array([value % (1 << width) for value in [*near, 12, 10, -2]], f"uint{width}").view(dtype)


def operands(dtype: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    data = Data(len(dtype))
    for label, (first, second) in SHAPES.items():
        if dtype == "bool":
            a, b = data.coins(*first), data.coins(*second)
            yield from [(label, a, b), (f"{label}_flipped", np.asarray(~a), b)]
        else:
            yield label, data.bits(dtype, *first), data.bits(dtype, *second)
    if dtype != "bool":
        yield "edges", edges(dtype)[:, None], edges(dtype)


def sweep(dtype: str, opset: int) -> Case:
    """Each output is one combination of op, dtype and shape, and is named for it."""
    nodes, inputs, outputs = [], {}, {}

    def add(op: str, oracle: np.ufunc, arrays: dict[str, np.ndarray], **attributes: str) -> None:
        name = "_".join([op, *attributes.values(), *arrays])
        nodes.append(helper.make_node(op, list(arrays), [name], **attributes))
        inputs.update(arrays)
        outputs[name] = np.asarray(oracle(*arrays.values()))

    for label, a, b in operands(dtype):
        first = {f"{label}_a": a}
        for op, oracle in (LOGICAL if dtype == "bool" else BITWISE).items():
            add(op, oracle, first | {f"{label}_b": b})
        add("Not" if dtype == "bool" else "BitwiseNot", np.invert, first)
        if dtype == "bool" or (opset < FULL_SHIFT_OPSET and not dtype.startswith("u")):
            continue
        width = np.iinfo(dtype).bits
        counts = np.arange(width, dtype=dtype) if label == "edges" else np.asarray(b % width)
        if label == "edges" and opset >= FULL_SHIFT_OPSET:
            counts = np.concatenate([counts, np.array([width, width + 1, 64], dtype), b])
        add("BitShift", np.left_shift, first | {f"{label}_count": counts}, direction="LEFT")
        add("BitShift", np.right_shift, first | {f"{label}_count": counts}, direction="RIGHT")
    infos = ([declared(name, [array]) for name, array in side.items()] for side in (inputs, outputs))
    return Case(model_of(helper.make_graph(nodes, "sweep", *infos), opset), [inputs], [outputs])
