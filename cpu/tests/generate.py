"""Writes cases.txt: operands and results of every op, as PyTorch, NumPy or ONNX Runtime computes them.

A line holds an op in the text form, its operands and its result, with ` | ` between them. Run: python generate.py
"""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper
from torch.nn import functional
from torchao.quantization import quant_primitives as ao

FLOATS = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
INTEGERS = {f"{kind[0]}{bits}": getattr(torch, f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
NAMES = {dtype: name for name, dtype in {"bool": torch.bool, **FLOATS, **INTEGERS}.items()}
INF, NAN = float("inf"), float("nan")
lines: list[str] = []


def case(op: str, *tensors: Any) -> None:
    """The last tensor is the result."""
    parts = [op]
    for tensor in map(torch.as_tensor, tensors):
        data = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
        parts.append(f'{NAMES[tensor.dtype]}{list(tensor.shape)} "{data.view(torch.uint8).numpy().tobytes().hex()}"')
    lines.append(" | ".join(parts))


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape)


def extremes(dtype: torch.dtype) -> np.ndarray:
    kind = torch.empty(0, dtype=dtype).numpy().dtype
    info = np.iinfo(kind)
    return np.array([info.min, info.max, 1, 7, -3 if info.min else 0, -1 if info.min else info.max // 2 + 1], kind)


def float_ops() -> None:
    unary = "neg abs floor ceil trunc round sqrt rsqrt exp expm1 log log1p sin cos tanh sigmoid erf logical_not"
    alike = ["add", "sub", "mul", "div", "pow", "atan2", "eq", "ne", "lt", "le", "gt", "ge", "logical_xor"]
    binary = {name: getattr(torch, name) for name in alike}
    binary |= {"floor_div": torch.floor_divide, "rem": torch.fmod, "mod": torch.remainder}
    binary |= {"min": torch.minimum, "max": torch.maximum}
    for dtype in FLOATS.values():
        x = torch.tensor([0.0, -0.0, 1e-3, 0.5, -1.5, 2.5, -30.0, 100.0, INF, -INF, NAN], dtype=dtype)
        a, b = x[[0, 4, 5, 7, 8, 10], None], x[[0, 3, 6, 9, 10]]
        for name in unary.split():
            case(name, x, getattr(torch, name)(x))
        for name, function in binary.items():
            wide = torch.promote_types(dtype, torch.float32)
            result = function(a.to(wide), b.to(wide))
            case(name, a, b, result if result.dtype == torch.bool else result.to(dtype))
    case("floor_div", torch.tensor(1.0), torch.tensor(0.1), torch.floor_divide(torch.tensor(1.0), torch.tensor(0.1)))


def integer_ops() -> None:
    binary: dict[str, Callable[..., Any]] = {
        **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "floor_div": np.floor_divide, "rem": np.fmod},
        **{"div": lambda a, b: (a - np.fmod(a, b)) // b, "mod": np.mod, "min": np.minimum, "max": np.maximum},
        **{"shift_left": np.left_shift, "shift_right": np.right_shift, "lt": np.less, "ge": np.greater_equal},
        **{name: getattr(np, name) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
        **{"logical_and": np.logical_and, "logical_or": np.logical_or},
    }
    for dtype in INTEGERS.values():
        x = extremes(dtype)
        for name, function in {"neg": np.negative, "abs": np.abs, "bitwise_not": np.invert}.items():
            case(name, x, function(x))
        for name, operation in binary.items():
            case(name, x[[0, 1, 5], None], x, operation(x[[0, 1, 5], None], x))
        case("pow", x, x[3:4], x ** x[3:4])
        case("reduce combine=sum axes=[0]", x, x.sum(dtype=x.dtype, keepdims=True))
        case("arg_sort descending=false axis=0", x, np.argsort(x, kind="stable"))
        case("matmul", x.reshape(2, 3), x.reshape(3, 2), x.reshape(2, 3) @ x.reshape(3, 2))
    base, exponent = torch.tensor([-2, -1, 0, 1, 3])[:, None], torch.tensor([-3, -2, 0])
    case("pow", base, exponent, base**exponent)
    p, q = torch.tensor([[False], [True]]), torch.tensor([False, True])
    case("bitwise_not", q, ~q)
    for name, result in {"bitwise_xor": p ^ q, "min": p & q, "max": p | q, "lt": p < q}.items():
        case(name, p, q, result)


def casts() -> None:
    floats = torch.tensor([0.0, 0.75, 1.0009765625, 2.5, 127.9], dtype=torch.float64)
    sources = [torch.as_tensor(extremes(dtype)) for dtype in INTEGERS.values()]
    sources += [floats.to(dtype) for dtype in FLOATS.values()] + [torch.tensor([False, True])]
    for x, (dtype, name) in itertools.product(sources, NAMES.items()):
        case(f"cast to={name}", x, x.to(dtype))
    x = torch.tensor([-2.7, 300.0, 65520.0, 1e-8, 1.00390625])
    for dtype in (torch.int8, torch.uint8, torch.bool, torch.float16, torch.bfloat16):
        case(f"cast to={NAMES[dtype]}", x, x.long().to(dtype) if dtype in INTEGERS.values() else x.to(dtype))
    case("bitcast to=i32", x, x.view(torch.int32))
    case("select", x > 1, x, x[:2, None], torch.where(x > 1, x, x[:2, None]))


def movement() -> None:
    x, wide = torch.arange(24, dtype=torch.int16).reshape(2, 3, 4), torch.randint(256, (35, 37), dtype=torch.uint8)
    case("iota len=3", torch.arange(3))
    case("permute order=[1, 0]", wide, wide.T)
    for order in itertools.permutations(range(3)):
        case(f"permute order={list(order)}", x, x.permute(order))
    case("expand shape=[2, 2, 3, 4]", x[:, :1], x[:, :1].expand(2, 2, 3, 4))
    case("slice axis=0 start=1 len=1", x, x[1:])
    case("slice axis=2 start=3 step=-2 len=2", x, x.flip(2)[..., ::2])
    case("windows axis=1 size=3 step=4 dilation=2", wide[:2], wide[:2].unfold(1, 5, 4)[..., ::2])
    for axis in range(3):
        parts = [x, x.narrow(axis, 0, 0), x.narrow(axis, 1, 1)]
        case(f"concat axis={axis}", *parts, torch.cat(parts, axis))
    padding = ((0, 0), (7, 2), (0, 0))
    case("pad axis=1 before=7 after=2 mode=constant", x, x[1, 0, 0], np.pad(x, padding, constant_values=12))
    case("pad axis=1 before=7 after=2 mode=reflect", x, np.pad(x, padding, "reflect"))
    case("pad axis=1 before=7 after=2 mode=edge", x, np.pad(x, padding, "edge"))
    case("pad axis=1 before=7 after=2 mode=wrap", x, np.pad(x, padding, "wrap"))
    i, j = torch.tensor([[-1], [0]]), torch.tensor([3, -4, 1], dtype=torch.int32)
    case("gather axis=1 bounds=signed", x, i, j, x[:, i, j])
    written = x.clone()
    written[:, i, j] = x[0, 0, :3]
    case("scatter axis=1 bounds=signed", x, x[0, 0, :3], i, j, written)
    data, updates, at = normal(4), normal(5), torch.tensor([0, 2, 2, 0, 2])
    for name, reduce in {"sum": "sum", "prod": "prod", "min": "amin", "max": "amax"}.items():
        case(
            f"scatter axis=0 bounds=strict combine={name}",
            data,
            updates,
            at,
            data.scatter_reduce(0, at, updates, reduce),
        )
    case("nonzero symbol=n", x % 5 == 0, torch.nonzero(x % 5 == 0))


def along_axes() -> None:
    x = normal(2, 3, 4).round(decimals=0)
    x[0, 1, 2], x[1, :, 0] = NAN, -INF
    case("reduce combine=sum axes=[0, 2]", x, x.sum((0, 2), keepdim=True))
    case("reduce combine=sum axes=[1]", x[:, :0], x[:, :0].sum(1, keepdim=True))
    for axis in (1, 2):
        case(f"reduce combine=prod axes=[{axis}]", x, x.prod(axis, keepdim=True))
        case(f"reduce combine=min axes=[{axis}]", x, x.amin(axis, keepdim=True))
        case(f"reduce combine=max axes=[{axis}]", x > 0, (x > 0).any(axis, keepdim=True))
        case(f"arg_reduce greatest=true axis={axis}", x, x.argmax(axis, keepdim=True))
        case(f"arg_reduce greatest=false axis={axis}", x, x.argmin(axis, keepdim=True))
        case(f"scan combine=sum axis={axis}", x, x.cumsum(axis))
        case(f"scan combine=max axis={axis}", x, x.cummax(axis).values)
        case(f"arg_sort descending=true axis={axis}", x, x.argsort(dim=axis, descending=True, stable=True))
        case(f"softmax log=false axis={axis}", x, x.softmax(axis))
        case(f"softmax log=true axis={axis}", x, x.log_softmax(axis))
    x = normal(2, 3, 4)
    case("norm kind=layer axes=[1, 2] epsilon=0.1", x, functional.layer_norm(x, (3, 4), eps=0.1))
    case("norm kind=rms axes=[2] epsilon=0.1", x, functional.rms_norm(x, (4,), eps=0.1))


def conv_axes(*axes: tuple[int, int, int, int, int]) -> str:
    return "axes=[" + ", ".join("(stride={} dilation={} spread={} before={} after={})".format(*a) for a in axes) + "]"


def layers() -> None:
    a, b = normal(2, 1, 3, 5), normal(3, 5, 2)
    case("matmul", a, b, a @ b)
    case("matmul", a[..., :0], b[:, :0], a[..., :0] @ b[:, :0])
    x, w = normal(2, 4, 5, 6), normal(6, 2, 3, 2)
    result = functional.conv2d(x, w, stride=(2, 1), dilation=(1, 2), padding=(1, 2), groups=2)
    case(f"conv {conv_axes((2, 1, 1, 1, 1), (1, 2, 1, 2, 2))} groups=2", x, w, result)
    x, w = normal(1, 2, 4), normal(2, 3, 3)
    result = functional.conv_transpose1d(x, w, stride=2, padding=3, output_padding=1)
    case(f"conv {conv_axes((1, 1, 2, -1, 0))} groups=1", x, w.transpose(0, 1).flip(2), result)

    q, k, v, seen = normal(2, 4, 3, 2), normal(2, 2, 5, 2), normal(2, 2, 5, 3), normal(2, 1, 3, 5) > 0
    seen[0, 0, 1] = False
    for mask in ([], [seen], [normal(4, 1, 5)]):
        result = functional.scaled_dot_product_attention(q, k, v, *mask, scale=0.3, enable_gqa=True)
        case("attention scale=0.3 empty_is_nan=false", q, k, v, *mask, result)
    eager = (k[:, :, :3] @ k.mT).masked_fill(~seen, -INF).softmax(-1) @ v
    case("attention scale=1.0 empty_is_nan=true", k[:, :, :3], k, v, seen, eager)

    x, cos, sin = normal(2, 3, 4), normal(3, 4), normal(3, 4)
    case("rotary interleaved=false", x, cos, sin, x * cos + torch.cat([-x[..., 2:], x[..., :2]], -1) * sin)
    turned = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    case("rotary interleaved=true", x, cos, sin, x * cos + turned * sin)

    levels, scale = torch.randint(-8, 8, (4, 6), dtype=torch.int8), normal(2, 2)
    zero = torch.randint(-8, 8, (2, 2), dtype=torch.int8)
    result = ao.dequantize_affine(levels, (2, 3), scale, zero, torch.int8)
    case("dequantize block=[2, 3]", levels[:3, :5], scale, zero, result[:3, :5])

    cells = {"lstm": torch.nn.LSTM(2, 3), "gru": torch.nn.GRU(2, 3), "tanh": torch.nn.RNN(2, 3)}
    for name, cell in (cells | {"relu": torch.nn.RNN(2, 3, nonlinearity="relu")}).items():
        x, initial = normal(4, 2, 2), normal(2 if name == "lstm" else 1, 2, 3)
        ends = [cell(x[: end + 1], initial.chunk(2) if name == "lstm" else initial)[1] for end in range(4)]
        result = torch.stack([torch.cat(end) if name == "lstm" else end for end in ends], 1)
        weight_ih, weight_hh, bias_ih, bias_hh = cell.parameters()
        case(f"recurrent cell={name}", functional.linear(x, weight_ih, bias_ih), weight_hh, bias_hh, initial, result)


def suppression() -> None:
    operands = [torch.rand(2, 8, 4), torch.rand(2, 2, 8), torch.tensor(3), torch.tensor(0.1), torch.tensor(0.3)]
    feed = {f"x{at}": operand.numpy() for at, operand in enumerate(operands)}
    inputs = [helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), None) for k, x in feed.items()]
    output = helper.make_tensor_value_info("y", TensorProto.INT64, None)
    graph = helper.make_graph([helper.make_node("NonMaxSuppression", list(feed), ["y"])], "g", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=8)
    case("suppress symbol=n", *operands, *onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed))


if __name__ == "__main__":
    torch.manual_seed(0)
    with np.errstate(all="ignore"):
        for write in (float_ops, integer_ops, casts, movement, along_axes, layers, suppression):
            write()
    Path(__file__).with_name("cases.txt").write_text("\n".join(lines) + "\n")
