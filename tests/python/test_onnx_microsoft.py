"""The ops that ONNX Runtime's optimizer and quantizers write, against ONNX Runtime."""

from dataclasses import replace

import latite
import ml_dtypes
import numpy as np
import pytest
from harness import Refused
from onnx_kit import Case, Data, check, node, parsed, run, weight


def test_encoder_attention():
    data = Data()
    x, projection = data.normals((2, 5, 8), (2, 3, 8)), [weight(data.normal(8, 24) / 3), weight(data.normal(24))]
    lengths = [np.array([5, 2], "i4"), np.array([0, 3], "i4")]
    by_key = [
        (np.arange(len(x[0])) < n[:, None]).astype("i4") for x, n in zip(x, [lengths[0], lengths[1] + 1], strict=True)
    ]
    q, k, v = (data.normal(2, n, 8) for n in (3, 5, 5))
    past = [data.normal(2, 2, 4, 4) for _ in "kv"]
    scores = node("ms.MultiHeadAttention", k, v, k, None, by_key[0], outputs=4, num_heads=2, unidirectional=1)
    scores.model.graph.output[3].type.tensor_type.elem_type = 1
    cases = {
        "lengths": node("ms.Attention", x, *projection, lengths[0].clip(0, 3), num_heads=2),
        "by key": node("ms.Attention", x, *projection, by_key, num_heads=2, scale=0.3),
        "ends and starts": node("ms.Attention", x[0], *projection, np.array([5, 4, 1, 0], "i4"), num_heads=2),
        "cached": node("ms.Attention", x, *projection, None, np.stack(past), outputs=2, num_heads=2, unidirectional=1),
        "widths": node("ms.Attention", x, *projection, num_heads=2, qkv_hidden_sizes=[6, 6, 12]),
        "cross": node("ms.MultiHeadAttention", q, k, v, projection[1], by_key[0], data.normal(1, 2, 3, 5), num_heads=2),
        "split": node("ms.MultiHeadAttention", q, *past, num_heads=2),
        "scores": scores,
        "causal": node(
            "ms.MultiHeadAttention", k, v, k, None, None, None, *past, outputs=3, num_heads=2, unidirectional=1
        ),
    }
    check(cases, "--strict")


def test_group_query_attention_prefills_and_decodes():
    data = Data()
    angles = np.outer(np.arange(16), 0.7 ** np.arange(8)).astype("f4")
    tables = [weight(np.cos(angles)), weight(np.sin(angles))]
    steps = [(0, 5), (5, 1), (6, 3)]
    counts = [[np.array([past + new - 1], "i4") for past, new in steps], [np.array(sum(step), "i4") for step in steps]]

    def attention(*more, widths=(64, 32, 32), cache=data.normal, outputs=3, **attributes):
        qkv = [width and data.normals(*[(1, new, width) for _, new in steps]) for width in widths]
        caches = [[cache(1, 2, past, 16) for past, _ in steps] for _ in "kv"]
        return node(
            "ms.GroupQueryAttention",
            *qkv,
            *caches,
            *counts,
            *more,
            outputs=outputs,
            num_heads=4,
            kv_num_heads=2,
            **attributes,
        )

    def quantized(bits, kind, scales):
        def cache(*shape):
            return data.bits("i1", *shape) if bits == 8 else data.bits("u1", *shape[:3], 8)

        more = [*tables, None, None, None, *(weight(scales * factor) for factor in (1, 1.3))]
        return attention(*more, cache=cache, do_rotary=1, k_quant_type=kind, v_quant_type=kind, kv_cache_bit_width=bits)

    borrower = node(
        "ms.GroupQueryAttention",
        data.normals(*[(1, new, 64) for _, new in steps]),
        *[np.zeros((1, 0, 32), "f4")] * 2,
        *[data.normals(*[(1, 2, sum(step), 16) for step in steps]) for _ in "kv"],
        *counts,
        *tables,
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        do_rotary=1,
    )
    x, places = data.normal(2, 3, 32), np.array([[0, 1, 2], [7, 3, 9]])
    cases = {
        "plain": attention(),
        "packed": attention(*tables, widths=(128, None, None), do_rotary=1),
        "window": attention(*tables, do_rotary=1, rotary_interleaved=1, local_window_size=2),
        "capped": attention(None, None, None, None, weight(data.normal(4)), softcap=1.5),
        "given positions": attention(*tables, [data.integers("i8", 1, 9, 1, new) for _, new in steps], do_rotary=1),
        "borrowed": borrower,
        "int8": quantized(8, "PER_TENSOR", np.array([0.02], "f4")),
        "int4": quantized(4, "PER_CHANNEL", abs(data.normal(1, 2, 1, 16)) / 5 + 0.1),
        **{f"scores {stage}": attention(outputs=4, qk_output=stage) for stage in (1, 2)},
        "rotary": node("ms.RotaryEmbedding", x, places, *tables),
        "rotary from a start": node("ms.RotaryEmbedding", x, np.array([4]), *tables, interleaved=1),
        "partial rotary": node("ms.RotaryEmbedding", x, places, *tables, num_heads=1, rotary_embedding_dim=16),
    }
    check(cases, "--strict")


def test_fused_layers():
    data = Data()
    x, skip = (data.normals((2, 3, 8), (1, 5, 8)) for _ in range(2))
    scale, shift, bias = (weight(data.normal(8)) for _ in range(3))
    ids = [data.integers("i4", 0, high, 2, 4) for high in (9, 2)]
    tables, mask = [weight(data.normal(rows, 8)) for rows in (9, 6, 2)], np.array([[1, 1, 1, 0], [1, 0, 0, 0]], "i4")
    skip_norm = parsed(
        """g (float[2, 3, 8] x, float[2, 3, 8] skip) => (float[] y, float[] sum) {
            y, , , sum = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.01>(x, skip, scale)
        }""",
        scale=scale.array,
    )
    cases = {
        "skip": node("ms.SkipLayerNormalization", x, skip, scale, shift, bias, epsilon=1e-3),
        "skip rms": Case(skip_norm, [{"x": x[0], "skip": skip[0]}]),
        "rms": node("SimplifiedLayerNormalization", x, scale),
        "embed": node("ms.EmbedLayerNormalization", *ids, *tables, scale, shift, mask, outputs=3),
        **{op: node(f"ms.{op}", x, bias) for op in ("BiasGelu", "FastGelu")},
        **{op: node(f"ms.{op}", x) for op in ("Gelu", "QuickGelu")},
        "matmul": node("ms.FusedMatMul", x, skip, transB=1, alpha=0.5),
        "batch first": node("ms.FusedMatMul", data.normal(4, 2, 3), data.normal(2, 4, 5), transBatchA=1, transA=1),
        "gemm": node("ms.FusedGemm", x[0][0], tables[0], transB=1, activation="LeakyRelu", activation_alpha=0.2),
        "conv": node(
            "ms.FusedConv", x[0], weight(data.normal(4, 3, 2)), activation="Clip", activation_params=[0.0, 1.5]
        ),
    }
    check(cases, "--strict")


def test_a_fused_sum_may_be_beyond_f16():
    x, gain = (Data().normal(1, 2, 8) * 9000 + 36_000).astype("f2"), weight(np.ones(8), "f2")
    ops = ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"]
    cases = {op: node(f"ms.{op}", x, x, gain) for op in ops}
    ids, table = np.array([[0, 1]], "i4"), weight(x[0])
    embedded = node("ms.EmbedLayerNormalization", ids, None, table, table, None, gain, weight(np.zeros(8), "f2"))
    wide = x.astype("f8")
    normal = (wide - wide.mean(2, keepdims=True)) / wide.std(2, keepdims=True)
    cases["embedded"] = replace(embedded, expected=[{"y0": normal.astype("f2")}])
    check({name: replace(case, rtol=2e-3, atol=1e-3) for name, case in cases.items()}, "--strict")


def test_mixtures_of_experts():
    data = Data()
    x, router = data.normals((2, 3, 32), (1, 1, 32)), data.normals((6, 4), (1, 4))
    swiglu = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.7, "activation_beta": 1.0}

    def floats(width, **attributes):
        shapes = [(4, width, 32), (4, width), (4, 32, 16), (4, 32)]
        return node("ms.MoE", x, router, *(weight(data.normal(*shape) / 4) for shape in shapes), k=2, **attributes)

    def quantized(bits, blocks, *more, **attributes):
        layers = [
            weight(array)
            for rows in (64, 32)
            for array in (
                data.bits("u1", 4, rows, 4 * bits),
                data.normal(4, rows, *blocks) / 2**bits,
                data.normal(4, rows),
            )
        ]
        more = [None] * 3 + list(more) if more else []
        case = node("ms.QMoE", x, router, *layers, *more, k=2, expert_weight_bits=bits, **swiglu, **attributes)
        return replace(case, atol=1e-4)

    zeros = [weight(data.bits("u1", 4, rows, 1)) for rows in (64, 32)]
    cases = {
        **{name: floats(16, activation_type=name) for name in ("relu", "gelu", "silu")},
        "normalised": floats(32, normalize_routing_weights=1, swiglu_limit=0.8, **swiglu),
        **{f"{bits} bits": quantized(bits, [], swiglu_limit=1.5) for bits in (4, 8)},
        "blocks": quantized(4, [2], *zeros, block_size=16, normalize_routing_weights=1),
        "own shares": quantized(4, [], None, None, None, [abs(x) for x in data.normals((6, 4), (1, 4))]),
    }
    check(cases, "--strict")


def test_weights_of_a_few_bits():
    data = Data()
    x, scales = data.normals((3, 40), (1, 40)), weight(abs(data.normal(7, 3)) / 50)

    def linear(bits, *more):
        return node(
            "ms.MatMulNBits",
            x,
            weight(data.bits("u1", 7, 3, 2 * bits)),
            scales,
            *more,
            bits=bits,
            block_size=16,
            K=40,
            N=7,
        )

    rows, codes = np.array([[6, 0], [-1, 3]]), weight(data.bits("u1", 140))
    signed = weight(data.integers("i1", -8, 8, 7, 48).astype(ml_dtypes.int4))
    zero = weight(data.integers("i1", -3, 3, 7, 3).astype(ml_dtypes.int4))
    zeros, groups = data.integers("u1", 0, 16, 7, 4), weight(data.random.permutation(40) // 16, "i4")
    float_zeros = linear(4, weight(zeros[:, :3], "f4"), groups)
    packed_zeros = linear(4, weight(zeros[:, ::2] | zeros[:, 1::2] << 4), groups)
    with pytest.warns(UserWarning, match="node `y0`: .*packed zero points beside `g_idx` to be 8"):
        latite.report(packed_zeros.model)
    blocks = {"axis": 1, "block_size": 16}
    round_trip = parsed(
        """g (float[7, 48] x) => (float[7, 48] y) {
            q = QuantizeLinear<axis = 1, block_size = 16>(x, scale, zero)
            y = DequantizeLinear<axis = 1, block_size = 16>(q, scale, zero)
        }""",
        scale=scales.array * 10,
        zero=zero.array,
    )
    cases = {
        **{f"{bits} bits": linear(bits) for bits in (2, 4, 8)},
        "packed zeros": linear(4, weight(data.bits("u1", 7, 2)), None, weight(data.normal(7))),
        "float zeros": linear(4, weight(data.normal(7, 3) + 8)),
        "permuted groups": float_zeros,
        "permuted and packed": packed_zeros,
        "uneven groups": linear(4, None, weight(data.integers("i4", 0, 2, 40) * 2)),
        **{
            name: node("ms.MatMulBnb4", x, codes, weight(data.normal(18)), K=40, N=7, block_size=16, quant_type=kind)
            for kind, name in enumerate(["fp4", "nf4"])
        },
        "int4 table": node("ms.GatherBlockQuantized", signed, rows, scales, zero, block_size=16),
        "byte table": node("ms.GatherBlockQuantized", weight(data.bits("u1", 7, 24)), rows, scales, block_size=16),
        "int4": node("DequantizeLinear", signed, scales, zero, **blocks),
        "float8": node(
            "DequantizeLinear", weight(np.arange(256, dtype="u1").view(ml_dtypes.float8_e4m3fn)), weight(0.5)
        ),
        "round trip": Case(round_trip, [{"x": data.normal(7, 48)}]),
    }
    check(cases, "--strict")


def test_quantized_layers():
    data = Data()
    # Seven bits, as ONNX Runtime's products saturate on some CPUs with more.
    a, b = data.integers("u1", 0, 128, 5, 12), weight(data.integers("i1", -64, 64, 12, 6))
    image, other = data.bits("u1", 1, 2, 5, 5), data.bits("u1", 5, 12)
    first, second, result = (
        [weight(scale), weight(zero, "u1")] for scale, zero in [(0.0213, 60), (0.0137, 9), (0.0391, 90)]
    )
    columns = [weight(abs(data.normal(6)) / 100), weight(data.integers("i1", -5, 5, 6))]
    filters = [weight(data.integers("i1", -64, 64, 6, 2, 3, 3)), columns[0], weight(np.zeros(6), "i1")]
    cases = {
        "integer": node("MatMulInteger", a, b, first[1], columns[1]),
        "to float": node("ms.MatMulIntegerToFloat", a, b, first[0], columns[0], first[1], columns[1]),
        "dynamic": node("ms.DynamicQuantizeMatMul", data.normal(5, 12), b, *columns, weight(data.normal(6))),
        "gemm": node("ms.QGemm", a, *first, b, *columns, weight(data.integers("i4", -99, 99, 6)), *result),
        "conv": node("QLinearConv", image, *first, *filters, *result, weight(np.arange(6), "i4"), pads=[1, 1, 0, 0]),
        **{op: node(f"ms.{op}", a, *first, other, *second, *result) for op in ("QLinearAdd", "QLinearMul")},
        **{
            op: node(f"ms.{op}", image, *first, *result)
            for op in ("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool")
        },
        "pool": node("ms.QLinearAveragePool", image, *first, *result, kernel_shape=[3, 3]),
        "concat": node("ms.QLinearConcat", *result, a, *first, other, *second, axis=1),
    }
    check(cases, "--strict")


@pytest.mark.parametrize(
    ("more", "attributes", "named"),
    [
        ([None, None, None, weight([1.0])], {}, "input 6"),
        ([], {"weight_prepacked": 1}, "weight_prepacked"),
        ([], {"novel": 0}, "novel"),
    ],
)
def test_what_is_not_understood_is_refused(more, attributes, named):
    operands = [np.ones((1, 16), "f4"), weight(np.ones((2, 1, 8)), "u1"), weight([1.0, 1.0]), *more]
    case = node("ms.MatMulNBits", *operands, bits=4, block_size=16, K=16, N=2, **attributes)
    with pytest.raises(Refused, match=f"MatMulNBits.*{named}.*not supported"):
        run(case.model, case.runs)
