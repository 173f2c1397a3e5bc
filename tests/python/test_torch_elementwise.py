"""Arithmetic, logic, math functions and activations."""

import pytest
import torch
import torch.nn.functional as F
from harness import bits, coins

INF, NAN = float("inf"), float("nan")
BITWISE = (torch.bitwise_and, torch.bitwise_or, torch.bitwise_xor)
LOGICAL = (torch.logical_and, torch.logical_or, torch.logical_xor)


def each(names, *operands, module=torch):
    return {name: getattr(module, name)(*operands) for name in names.split()}


def test_math_functions(cli, decompose):
    def model(x, unit, n):
        return {
            "any": each("abs neg sign sqrt rsqrt exp exp2 expm1 log log2 log10 log1p tanh sigmoid erf erfc", x),
            "more": each("sinh cosh asinh acosh atan reciprocal floor ceil trunc square nan_to_num signbit", x),
            "tests": each("isnan isinf isfinite isposinf isneginf", x),
            "unit": each("asin acos atanh erfinv logit", unit),
            "angles": each("sin cos tan sinc deg2rad rad2deg frac lgamma", unit * 7.3),
            "special": each("ndtr entr expit", unit * 3, module=torch.special),
            "pairs": each("atan2 hypot copysign logaddexp logaddexp2 xlogy fmin fmax minimum maximum", x[:, None], x),
            "integers": each("sqrt exp sigmoid floor sign abs", n),
            "rounded": [torch.round(unit * 77.7, decimals=1), torch.round(unit * 777, decimals=-1)],
            "levels": [torch.log2(n.abs()).floor(), torch.log10(n.abs()).floor()],
            "others": [torch.ldexp(unit, n[2]), torch.logit(unit, 0.1), torch.heaviside(unit, -unit + 2)],
        }

    sizes = torch.tensor([0.0, 1e-12, 1e-4, 0.3, 1.0, 1.7, 4.0, 9.0, 88.0, 1e15, INF])
    unit = torch.tensor([-1.0, -0.9999, -0.6, -1e-5, 0.0, 1e-3, 0.31, 0.77, 0.999, 1.0, 1.5])
    n = torch.tensor([-3, 0, 2, 7, 8, 10, 32, 64])
    cli.check(
        model,
        {"x": torch.cat([sizes, -sizes[1:], torch.tensor([NAN])]), "unit": unit, "n": n},
        decompose=decompose,
        atol=1e-6,
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_zero_has_a_sign(cli, dtype):
    def model(x):
        return {"bit": torch.signbit(x), "copied": torch.copysign(x + 5, x)}

    cli.check(model, {"x": torch.tensor([0.0, -0.0, 2.0, -2.0], dtype=dtype)})


@pytest.mark.parametrize(
    ("dtype", "decompose"),
    [(torch.float32, False), (torch.float32, True), (torch.float16, False), (torch.bfloat16, False)],
)
def test_activations(cli, dtype, decompose):
    def model(x, slope):
        plain = "relu relu6 hardtanh leaky_relu elu selu celu gelu silu mish hardsigmoid hardswish logsigmoid softplus"
        return {
            "defaults": each(plain + " hardshrink softshrink rrelu glu", x, module=F),
            "settings": [F.hardtanh(x, -0.25, 2), F.leaky_relu(x, 0.3), F.elu(x, 0.7), F.celu(x, 2.0)],
            "more": [F.softplus(x, 2.5, 4), F.threshold(x, 0.5, -3), F.gelu(x, approximate="tanh"), F.prelu(x, slope)],
            "in_place": [F.relu_(x.clone()), F.silu(x.clone(), inplace=True), F.hardswish(x.clone(), inplace=True)],
        }

    x = torch.cat([torch.randn(2, 3, 12) * 3, torch.tensor([0.0, -46, 90, 6e4]).expand(2, 3, 4)], 2)
    cli.check(model, {"x": x.to(dtype), "slope": torch.randn(3).to(dtype)}, decompose=decompose)


def test_tanh_and_gelu_of_huge_inputs_stay_finite(cli):
    sizes = torch.logspace(-1, 15, 17)
    cli.check(lambda x: [x.tanh(), F.gelu(x), F.gelu(x, approximate="tanh")], {"x": torch.cat([sizes, -sizes])})


def test_arithmetic_and_promotion(cli, decompose):
    def model(x, half, n, byte, flag, lone):
        return {
            "scaled": [torch.add(x, n, alpha=3), torch.sub(x, 2, alpha=0.5), torch.rsub(x, half, alpha=2), 1 - n],
            "numbers": [n * 0.5, n + True, byte + 200, byte - n, half * 1e-6 * 1e6, half / 70000.0, n / 3, 2 / x],
            "rank_0": [half * lone, n * lone, byte + n[0], lone + n[0], half.bfloat16() + half, byte.char() + byte],
            "bools": [flag + flag.flip(0), flag * flag.flip(0), flag * x, flag + 1, flag.sum(), flag / 2],
            "clamps": [x.clamp(-0.5, 0.5), x.clamp(1, -1), n.clamp(min=0.5), x.clamp(half, half + 1), n.clamp_max(2)],
            "fused": [torch.addcmul(x, x, half, value=2), torch.addcdiv(x, half, x), x.lerp(-x, 0.3), x.lerp(-x, x)],
            "chosen": [torch.where(flag, x, n), torch.where(flag, 1, 2.5), torch.where(flag, half, -INF)],
            "filled": [x.masked_fill(flag, -INF), n.masked_fill(flag, n[1]), torch.isin(n, byte), x.isclose(x + 1e-6)],
            "compared": each("eq ne lt le gt ge", n, 2.5) | {"tensors": each("eq ne lt le gt ge", byte, n)},
            "casts": [(x * 9).to(torch.int16), x.bool(), flag.half(), n.byte(), x.type_as(n), x.bfloat16().float()],
            "in_place": [half.clone().add_(x), byte.clone().mul_(3), x.clone().lt_(0), x.clone().div_(n).clamp_(0, 1)],
        }

    inputs = {"x": torch.randn(3, 6), "half": torch.randn(3, 6).half(), "n": torch.tensor([-7, 2, 3, 300, -1, 5]).int()}
    inputs |= {"byte": torch.tensor([255, 2, 0, 44, 128, 5]).byte(), "flag": coins(6), "lone": torch.tensor(1.7)}
    cli.check(model, inputs, decompose=decompose)


def test_division_rounds_as_python_and_c_do(cli):
    def model(a, b):
        pairs = [(a, b), (a.long() * 2**33, b.long()), (a, -3), (a / 8, b / 2), (a.char(), b.char())]
        return [(x // y, x % y, torch.div(x, y, rounding_mode="trunc"), torch.fmod(x, y)) for x, y in pairs]

    a = torch.tensor([-111, -74, -7, -6, -1, 0, 1, 6, 7, 74, 111], dtype=torch.int32)
    cli.check(model, {"a": a[:, None], "b": torch.tensor([-37, -3, -1, 1, 2, 6, 37], dtype=torch.int32)})


def test_powers_of_negative_and_zero_bases(cli):
    def model(x, y, n):
        return (
            [x**e for e in (0, 1, 2, 3, 5.0, -1, -2, -3, 0.5, -0.5, 1.5)],
            x[:, None] ** y,
            (-3.0) ** y,
            n**3,
            2 ** n.abs(),
        )

    x, y = torch.tensor([-2.5, -1.0, -0.5, 0.0, 0.25, 3.0]), torch.tensor([-3.0, -2.0, 0.0, 0.5, 1.0, 4.0])
    cli.check(model, {"x": x, "y": y, "n": torch.tensor([-5, -1, 0, 3, 40])})


def test_ties_round_to_even(cli):
    sizes = torch.tensor([0.5, 1.5, 2.5, 126.5, 127.5, 0.5 - 2**-25, 4.5 + 2**-21, 2.0**23 + 1, 5e9])
    cli.check(lambda x: x.round(), {"x": torch.cat([sizes, -sizes])}, rtol=0, atol=0)


@pytest.mark.parametrize("storage", ["buffer", "texture3d"])
def test_logic_on_bools_and_on_numbers(cli, storage):
    def model(a, row, left, right, n, x):
        pairs = [(a, a.flip(0)), (a, row), (row, a), (left, right)]
        return {
            "bools": [op(*pair) for op in LOGICAL + BITWISE for pair in pairs],
            "negated": [~a, torch.logical_not(a), (~a).sum(1), a & True, a ^ True, torch.eq(a, False)],
            "numbers": [op(n[:, None], x) for op in LOGICAL]
            + [n.logical_not(), x.logical_not(), n.logical_and(n >> 1)],
        }

    inputs = {"a": coins(6, 7), "row": coins(1, 7), "left": coins(3, 1, 5, 1), "right": coins(2, 1, 7)}
    inputs["n"] = torch.tensor([0, 1, 2, -1, 512, 2**33, -(2**63)])
    inputs["x"] = torch.tensor([0.0, -0.0, NAN, -INF, 0.125, -1e-30])
    cli.check(model, inputs, options=["--storage", storage])


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64], ids=str)
def test_bitwise_ops_keep_every_bit(cli, dtype):
    width = torch.iinfo(dtype).bits

    def model(x, y, count):
        z = x.clone()
        z &= y
        z ^= x
        z |= 0x11
        z <<= 1
        z >>= count
        shifts = [x << count, x >> count, y << 2, y >> (width - 1), torch.bitwise_left_shift(1, count)]
        return [op(*pair) for op in BITWISE for pair in [(x, y), (y, 0x6C), (0x2B, y)]], shifts, ~x, z

    inputs = {"x": bits(dtype, 2, 257), "y": bits(dtype, 257), "count": bits(dtype, 257) & (width - 1)}
    exported = cli.check(model, inputs)
    cli.compare(model, cli.lower(exported, "--storage", "texture3d"), inputs)


def test_bitwise_promotion(cli, decompose):
    def model(flag, i8, u8, i64, lone):
        pairs = [(flag, u8), (i64, flag), (u8, i8), (i8, i64), (i8, lone), (flag, lone), (flag, 6), (i8, -4)]
        return [op(*pair) for op in BITWISE for pair in pairs]

    integers = {"i8": bits(torch.int8, 35), "u8": bits(torch.uint8, 35), "i64": bits(torch.int64, 35)}
    cli.check(model, {"flag": coins(35), **integers, "lone": torch.tensor(0x4D)}, decompose=decompose)


def test_equality_with_a_number_is_exact(cli):
    def model(ids, x):
        return [ids == value for value in (5, -1, 2**24 + 1, 2**32 + 5)], ids != 5, x == 1.0, x == 0, x != 0.3

    ids = torch.tensor([5, -5, 2**32 + 5, 2**24, 2**24 + 1, -1, 2**32 - 1])
    cli.check(model, {"ids": ids, "x": torch.tensor([1.0, 1 + 2**-23, 1 - 2**-24, -0.0, 1e-25, NAN, 0.3])})


def test_a_mask_from_token_ids_stays_in_the_partition(cli, decompose):
    def model(ids, x):
        special = torch.logical_or(ids == 2, ids == 7) | ((ids > 10) & (ids != 13))
        visible = torch.ones(8, 8, dtype=torch.bool).tril() | special[:, None]
        return (x @ x.mT).masked_fill(~visible, -INF).softmax(-1) @ x, visible

    runs = [{"ids": torch.randperm(16).reshape(2, 8), "x": torch.randn(2, 8, 6)} for _ in range(2)]
    cli.check(model, *runs, decompose=decompose)


def test_more_workgroups_than_one_dispatch_axis_holds(cli):
    inputs = {"a": bits(torch.uint8, 4101, 1), "b": bits(torch.uint8, 4107), "rows": torch.randn(65700, 3)}
    cli.check(lambda a, b, rows: (a ^ b, rows.softmax(1)), inputs)
