"""Branches, loops, sequences and functions."""

import re

import numpy as np
import onnx
import pytest
from harness import Refused
from huggingface_hub import hf_hub_download
from onnx_kit import Case, Data, check, model_of, parsed, reference, run

LOOKUP = """g (bool found, float[5] table, int64[2] at) => (float[2] y) {
    y = If(found) <
        then_branch = a () => (float[2] picked) { picked = Gather(table, at) },
        else_branch = b () => (float[2] none) { none = Cast<to = 1>(at) }
    >
}"""


def test_a_bad_index_matters_only_in_the_branch_taken():
    table = Data().normal(5)
    runs = [
        {"found": np.array(found), "table": table, "at": np.array(at)}
        for found, at in [(True, [4, -1]), (False, [9, 1])]
    ]
    check({"lookup": Case(parsed(LOOKUP), runs)}, "--strict")
    with pytest.raises(Refused, match="index"):
        run(parsed(LOOKUP), [runs[1] | {"found": np.array(True)}])


def test_branches_of_different_shapes():
    branches = """y = If(longer) <
        then_branch = a () => (float[m] twice) { twice = Concat<axis = 0>(x, x) },
        else_branch = b () => (float[m] once) { once = Neg(x) }
    >"""
    given = parsed(f"g (bool longer, float[n] x) => (float[m] y) {{ {branches} }}")
    computed = parsed(
        f"g (float[n] x) => (float[m] y) {{ total = ReduceSum(x) longer = Greater(total, zero) {branches} }}",
        zero=np.float32(0),
    )
    xs = [np.array([1, 2, 3], "f4"), np.array([-4, 1], "f4")]
    check({"given": Case(given, [{"x": x, "longer": np.array(len(x) > 2)} for x in xs])}, "--strict")
    check({"computed": Case(computed, [{"x": x} for x in xs])}, "--strict")


def test_a_branch_on_rank_holds_each_run_to_one_side():
    model = parsed(
        """g (float[2, n] x) => (float[] y) {
            n = Shape<start = 1>(x)
            single = Equal(n, one)
            y = If(single) <
                then_branch = a () => (float[] less) { less = Squeeze(x, one) },
                else_branch = b () => (float[] same) { same = Abs(x) }
            >
        }""",
        one=np.array([1]),
    )
    wide, narrow = ({"x": x} for x in Data().normals((2, 3), (2, 1)))
    check({"wide": Case(model, [wide])}, "--strict")
    with pytest.raises(Refused, match="another rank"):
        run(model, [narrow])
    assert Case(model, [narrow]).differences(run(model, [narrow], "--dim", "n=1")) == []


def test_loops_sequences_and_functions():
    halving = parsed(
        """g (float[3] x) => (float[3] last, float[n, 3] history) {
            last, history = Loop(most, yes, x) <body = step (int64 i, bool going, float[3] old)
                => (bool more, float[3] new, float[3] seen) {
                new = Mul(old, half)
                seen = Identity(old)
                top = ReduceMax<keepdims = 0>(new)
                more = Greater(top, half)
            }>
        }""",
        most=np.array(6),
        yes=np.array(True),
        half=np.float32(0.5),
    )
    chunks = parsed(
        """g (float[n, 6] x) => (float[] y) {
            parts = SplitToSequence<axis = 1>(x, two)
            last = SequenceAt(parts, back)
            rest = SequenceErase(parts)
            turned = SequenceInsert(rest, last, zero)
            y = ConcatFromSequence<axis = 0, new_axis = 1>(turned)
        }""",
        **{name: np.array(value) for name, value in [("two", 2), ("back", -1), ("zero", 0)]},
    )
    leaky = onnx.parser.parse_function(
        """<domain: "local", opset_import: ["" : 21]>
        leaky <slope: float = 0.25> (x, limit) => (y) {
            low = LeakyRelu<alpha: float = @slope>(x)
            y = Clip(low, , limit)
        }"""
    )
    calls = "g (float[n] x, float top) => (float[n] y) { t = local.leaky(x) y = local.leaky<slope = 0.5>(t, top) }"
    x = np.array([-8, 0.5, 3], "f4")
    cases = {
        "early end": Case(halving, [{"x": x}, {"x": x * 100}]),
        "sequence": Case(chunks, [{"x": x} for x in Data().normals((2, 6), (3, 6))]),
        "function": Case(
            model_of(onnx.parser.parse_graph(calls), functions=[leaky]),
            [{"x": x, "top": np.array(2, "f4")}],
            [{"y": np.minimum(np.where(x < 0, x * 0.125, x), 2)}],
        ),
    }
    check(cases, "--strict")


def test_loops_whose_count_and_extents_vary():
    def loop(signature, inputs, body, after="", **weights):
        return parsed(f"g {signature} {{ {inputs} <body = step {body}> {after} }}", yes=np.array(True), **weights)

    counted = loop(
        "(int64 count, float[3] x) => (float[3] last, float[n, 3] all)",
        "last, all = Loop(count, yes, x)",
        """(int64 i, bool going, float[3] old) => (bool more, float[3] new, float[3] seen) {
            more = Identity(going)  step = Cast<to = 1>(i)  sum = Add(old, step)  new = Sin(sum)  seen = Neg(old)
        }""",
    )
    growing = loop(
        "(float[n] x) => (float[m] last, float[k] totals)",
        'last, totals = Loop("", yes, x)',
        """(int64 i, bool going, float[a] old) => (bool more, float[b] new, float total) {
            sum = ReduceSum(old)  new = Concat<axis = 0>(old, sum)
            total = ReduceSum<keepdims = 0>(new)  more = Less(total, limit)
        }""",
        limit=np.float32(1e7),
    )
    listed = loop(
        "(int64 count, float[2] x) => (float[n, 2] y)",
        "none = SequenceEmpty<dtype = 1>()  members, last = Loop(count, yes, none, x)",
        """(int64 i, bool going, seq(float[2]) held, float[2] old) => (bool more, seq(float[2]) longer, float[2] new) {
            more = Identity(going)  new = Cos(old)  longer = SequenceInsert(held, new)
        }""",
        "y = ConcatFromSequence<axis = 0, new_axis = 1>(members)",
    )
    data = Data()
    cases = {
        "counted": Case(counted, [{"count": np.array(count), "x": data.normal(3)} for count in [5, 1, 37]]),
        "growing": Case(growing, [{"x": abs(x)} for x in data.normals((2,), (5,))] + [{"x": np.array([1e8], "f4")}]),
        "sequence": Case(listed, [{"count": np.array(count), "x": data.normal(2)} for count in [3, 20, 1]]),
    }
    check(cases, "--strict")


def test_only_the_sizes_of_the_side_taken_must_fit():
    """As in a merged decoder, whose first step has an empty past."""
    model = parsed(
        """g (bool cached, float[1, n] x, float[1, m] past) => (float[1, k] y) {
            y = If(cached) <
                then_branch = a () => (float[1, k] later) { pairs = Reshape(past, two)  later = MatMul(x, pairs) },
                else_branch = b () => (float[1, k] first) { first = Softmax(x) }
            >
        }""",
        two=np.array([2, 3]),
    )
    data = Data()
    runs = [(False, 5, 0), (True, 2, 6), (False, 1, 1)]
    runs = [{"cached": np.array(cached), "x": data.normal(1, n), "past": data.normal(1, m)} for cached, n, m in runs]
    check({"merged": Case(model, runs)}, "--strict")
    with pytest.raises(Refused, match="then_branch/pairs"):
        run(model, [runs[0] | {"cached": np.array(True)}])


def test_a_detector_with_non_maximum_suppression():
    model = parsed(
        """g (float[b, n, 4] boxes, float[b, 3, n] scores) => (int64[k, 3] kept, float[k, 4] found) {
            kept = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap, least)
            at = Gather<axis = 1>(kept, ends)
            found = GatherND(boxes, at)
        }""",
        most=np.array([40]),
        overlap=np.array([0.3], "f4"),
        least=np.array([0.5], "f4"),
        ends=np.array([0, 2]),
    )
    data = Data()
    sizes = [(2, 20, 0), (1, 900, 0), (1, 4, -9)]
    runs = [{"boxes": abs(data.normal(b, n, 4)) * 3, "scores": data.normal(b, 3, n) + low} for b, n, low in sizes]
    unbounded = parsed(
        "g (float[b, n, 4] boxes, float[b, 3, n] s) => (int64[k, 3] y) { y = NonMaxSuppression(boxes, s, most) }",
        most=np.array([40]),
    )
    masked = {"boxes": np.float32([[[0, 0, 1, 1], [5, 5, 6, 6]]]), "s": np.float32([[[1, -np.inf]] * 3])}
    check({"detector": Case(model, runs), "no threshold": Case(unbounded, [masked])}, "--strict")


@pytest.mark.parametrize("classes", [6, 20, 40])
def test_the_best_few_of_each_class_are_joined_and_cut(classes):
    picks = "".join(
        f"row{at} = Gather(scores, class{at})  sure{at} = Greater(row{at}, least)  "
        f"all{at} = Compress(row{at}, sure{at})  best{at} = Slice(all{at}, zero, three)  "
        for at in range(classes)
    )
    model = parsed(
        f"""g (float[{classes}, 5] scores) => (float[k] y) {{ {picks}
            joined = Concat<axis = 0>({", ".join(f"best{at}" for at in range(classes))})
            rest = Slice(joined, one, last)  inner = Slice(rest, one, last)  first = Slice(inner, zero, twelve)
            first_high = Greater(first, high)  count = Size(joined)  any = Cast<to = 9>(count)
            y = If(any) {sides("t = Compress(first, first_high)", "e = Neg(first)")}
        }}""",
        least=np.float32(0),
        high=np.float32(0.5),
        **{f"class{at}": np.array(at) for at in range(classes)},
        **{name: np.array([at]) for name, at in {"zero": 0, "one": 1, "three": 3, "twelve": 12, "last": -1}.items()},
    )
    data = Data()
    check({"joined": Case(model, [{"scores": data.normal(classes, 5) + low} for low in (0, -1, 9, -9)])}, "--strict")


def test_empty_pasts_may_have_the_name_of_a_length_that_is_not_empty():
    pasts = [f"past{at}" for at in range(8)]
    declared = ", ".join(f"float[b, 1, n, 2] {past}" for past in pasts)
    model = parsed(
        f"""g (bool cached, float[b, n, 2] x, {declared}) => (float[] y) {{
            y = If(cached) <
                then_branch = a () => (float[] t) {{ t = Sum({", ".join(pasts)}) }},
                else_branch = b () => (float[] e) {{ e = Unsqueeze(x, one) }}
            >
        }}""",
        one=np.array([1]),
    )
    data = Data()
    runs = [
        {"cached": np.array(length > 0), "x": data.normal(2, 3, 2)} | {it: data.normal(2, 1, length, 2) for it in pasts}
        for length in (0, 3)
    ]
    check({"merged": Case(model, runs)}, "--strict")


def test_noise_is_normal_and_new_for_each_run():
    model = parsed("g (float[n] x) => (float[n] y) { y = RandomNormalLike<mean = 3.0, scale = 2.0>(x) }")
    first, second = (outputs["y"] for outputs in run(model, [{"x": np.zeros(40_000, "f4")}] * 2, "--strict"))
    assert (first.mean(), first.std()) == pytest.approx((3, 2), abs=0.04)
    assert (abs(first - 3) < 2).mean() == pytest.approx(0.6827, abs=0.01)
    assert abs(np.corrcoef([first[1:], second[1:], first[:-1]])[0, 1:]).max() < 0.02


def test_a_published_voice_is_one_partition_and_within_60_db_of_onnx_runtime():
    voice = onnx.load(hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"))
    # The first and last scales are those of its noise.
    phonemes, scales = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]]), np.float32([0, 1, 0])
    runs = [{"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": scales}]
    actual, expected = run(voice, runs, "--strict")[0]["output"], reference(voice, runs)[0]["output"]
    assert actual.shape == expected.shape
    assert 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(actual - expected)) >= 60


def sides(first, second):
    return f"<then_branch = a () => (float[t] t) {{ {first} }}, else_branch = b () => (float[e] e) {{ {second} }}>"


def test_what_does_not_run_fails_no_run():
    weights = {"zero": np.array(0), "nine": np.float32(9), "pair": np.array([2])}
    unentered = """g (bool go, float[n] x, int64 at, float[3] z) => (float[3] y) {
        y = Loop("", go, z) <body = step (int64 i, bool going, float[3] old) => (bool more, float[3] new) {
            first = Gather(x, zero)  chosen = Gather(z, at)  both = Add(first, chosen)  new = Add(old, both)
            total = ReduceSum<keepdims = 0>(new)  more = Less(total, nine)
        }>
    }"""
    top, paired = sides("t, at = TopK(x, k)", "e = Neg(x)"), sides("t = Reshape(p, pair)", "e = Neg(x)")
    picked = f"g (bool go, float[n] x, int64[1] k) => (float[m] y) {{ y = If(go) {top} }}"
    unsuited = f"g (bool go, float[0] p, float[2] x) => (float[m] y) {{ y = If(go) {paired} }}"
    x, none, yes, no = np.float32([1, 2, 0.5]), np.float32([]), np.array(True), np.array(False)
    loops = [{"go": go, "x": given, "at": np.array(at), "z": x} for go, given, at in [(yes, x, 1), (no, none, 7)]]
    cases = {
        "no pass": Case(parsed(unentered, **weights), loops),
        "a size": Case(parsed(picked), [{"go": go, "x": x, "k": np.array([k])} for go, k in [(yes, 2), (no, -1)]]),
        "a shape": Case(parsed(unsuited, **weights), [{"go": no, "p": none, "x": x[:2]}], [{"y": -x[:2]}]),
    }
    check(cases, "--strict")
    with pytest.raises(Refused, match="then_branch/t"):
        run(cases["a shape"].model, [{"go": yes, "p": none, "x": x[:2]}])


def test_loops_whose_shapes_only_a_pass_knows():
    weights = {"yes": np.array(True), "front": np.array([0]), "two": np.array([2]), "twenty": np.array(20)}
    frames = """g (int64 count, float[n] x) => (float[m, w] y) {
        y = Loop(count, "") <body = step (int64 i, bool going) => (bool more, float[w] frame) {
            more = Less(i, twenty)  start = Unsqueeze(i, front)  end = Add(start, two)  frame = Slice(x, start, end)
        }>
    }"""
    prefixes = """g (float[24] x) => (float[m] y) {
        none = SequenceEmpty<dtype = 1>()
        all = Loop(twenty, yes, none) <body = step (int64 i, bool go, seq(float[a]) old)
            => (bool on, seq(float[a]) new) {
            on = Identity(go)  end = Unsqueeze(i, front)  part = Slice(x, front, end)  new = SequenceInsert(old, part)
        }>
        y = ConcatFromSequence<axis = 0>(all)
    }"""
    squeezed = """g (float[24] x) => (float[20] y) {
        all = Loop(twenty, yes) <body = step (int64 i, bool going) => (bool more, float[w] one) {
            more = Identity(going)  start = Unsqueeze(i, front)  end = Add(start, single)  one = Slice(x, start, end)
        }>
        y = Squeeze(all)
    }"""
    x = Data().normal(24)
    cases = {
        "squeezed": Case(parsed(squeezed, single=np.array([1]), **weights), [{"x": x}]),
        "frames": Case(parsed(frames, **weights), [{"count": np.array(count), "x": x} for count in (3, 99)]),
        "prefixes": Case(parsed(prefixes, **weights), [{"x": x}]),
    }
    check(cases, "--strict")
    with pytest.raises(Refused, match="one shape"):
        run(cases["frames"].model, [{"count": np.array(3), "x": x[:3]}])


REPEATED = """g (float[n, 3] x, int64[n] counts) => (float[m, 3] y) {
    shape = Shape(counts)  ones = ConstantOfShape<value = int64[1] {1}>(shape)
    each = SplitToSequence(counts, ones)  rows = SplitToSequence(x, ones)  none = SequenceEmpty()
    all = Loop(shape, yes, none) <body = step (int64 i, bool going, seq(float[]) old) => (bool more, seq(float[]) new) {
        more = Identity(going)  count = SequenceAt(each, i)  row = SequenceAt(rows, i)
        wanted = Concat<axis = 0>(count, three)  copies = Expand(row, wanted)  new = SequenceInsert(old, copies)
    }>
    y = ConcatFromSequence<axis = -2>(all)
}"""


def repeated(*changes):
    text = REPEATED
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return parsed(text, yes=np.array(True), three=np.array([3]))


def test_a_loop_appends_members_of_differing_lengths_that_are_then_joined():
    x, append = Data().normal(300, 3), "new = SequenceInsert(old, copies)"

    def case(model, counts=([2, 0, 5, 1, 3], [4], [0, 1]), times=1):
        runs = [{"x": x[: len(each)], "counts": np.array(each)} for each in counts]
        return Case(model, runs, [{"y": run["x"].repeat(run["counts"] * times, 0)} for run in runs])

    twice = "one = SequenceInsert(old, copies)  new = SequenceInsert(one, copies)"
    cases = {
        "plain": case(repeated()),
        "no position": case(repeated((append, 'one = SequenceInsert(old, copies, "")  new = Identity(one)'))),
        "twice": case(repeated((append, twice)), times=2),
        "fixed": case(repeated(("[n", "[300")), [np.arange(300) % 4]),
    }
    check(cases, "--strict")
    squared = "j = ConcatFromSequence<axis = 0>(all)  t = Transpose(j)  y = MatMul(j, t)"
    pairs = repeated(("[n", "[200"), ("[m, 3] y", "[m, m] y"), ("y = ConcatFromSequence<axis = -2>(all)", squared))
    with pytest.raises(Refused, match=r"`y` \(MatMul\).*over 16384 terms"):
        run(pairs, [{"x": x[:200], "counts": np.arange(200) % 3}])


def test_a_loop_appends_to_a_prompt_or_appends_what_grows():
    text = """g (int64 count, float[1, n] x) => (float[1, m] y) {
        start = SequenceConstruct(x)
        all, last = Loop(count, "", start, x) <body = step (int64 i, bool going, seq(float[]) old, float[1, a] so_far)
            => (bool more, seq(float[]) new, float[1, b] longer) {
            more = Identity(going)  token = ReduceSum(so_far)  longer = Concat<axis = 1>(so_far, token)
            new = SequenceInsert(old, MEMBER)
        }>
        y = ConcatFromSequence<axis = 1>(all)
    }"""
    runs = [{"count": np.array(count), "x": Data().normal(1, length)} for count, length in [(4, 3), (0, 2), (2, 1)]]
    check({it: Case(parsed(text.replace("MEMBER", it)), runs) for it in ("token", "longer")}, "--strict")


def test_a_fixed_count_of_appends_gives_a_fixed_length():
    text = """g (float[20, 3] x) => (float[m] y) {
        none = SequenceEmpty()
        all = Loop(twenty, "", none) <body = step (int64 i, bool go, seq(float[]) old) => (bool on, seq(float[]) new) {
            on = Identity(go)  end = Unsqueeze(i, front)  row = Gather(x, i)  prefix = Slice(flat, front, end)
            new = SequenceInsert(old, MEMBER)
        }>
        whole = ConcatFromSequence<axis = 0, new_axis = STACKS>(all)
        pairs = SplitToSequence(whole, two)  rest = SequenceErase(pairs)  z = ConcatFromSequence<axis = 0>(rest)
        y = Reshape(z, any)
    }"""
    weights = {"twenty": np.array(20), "front": np.array([0]), "two": np.array(2), "any": np.array([-1])}
    cases = {
        f"{member} {stacks}": Case(
            parsed(text.replace("MEMBER", member).replace("STACKS", stacks), flat=Data().normal(20), **weights),
            [{"x": Data().normal(20, 3)}],
        )
        for member, stacks in [("row", "0"), ("row", "1"), ("prefix", "0")]
    }
    check(cases, "--strict")


def test_a_fixed_count_of_appends_keeps_what_follows_from_input_sizes():
    def case(member, after):
        text = f"""g (float[24] x, float[n] d) => (float[m] y, float[k] z) {{
            none = SequenceEmpty()  prompt = SequenceConstruct(d)
            all, others = Loop(count, "", prompt, none) <body = step (int64 i, bool go, seq(float[]) a, seq(float[]) b)
                => (bool on, seq(float[]) more_a, seq(float[]) more_b) {{
                on = Identity(go)  at = Unsqueeze(i, front)  end = Add(at, single)  member = {member}
                prefix = Slice(x, front, end)  more_a = SequenceInsert(a, member)  more_b = SequenceInsert(b, prefix)
            }}>
            y = ConcatFromSequence<axis = 0>(all)  {after}
        }}"""
        weights = {"count": 17, "front": [0], "single": [1], "two": 2, "four": 4, "five": 5}
        model = parsed(text, **{name: np.array(value) for name, value in weights.items()})
        return Case(model, [{"x": Data().normal(24), "d": Data().normal(length)} for length in (24, 5)])

    pairs = "pairs = SplitToSequence(w, two)  rest = SequenceErase(pairs)  z = ConcatFromSequence<axis = 0>(rest)"
    fifth = "size = Size(y)  up = Add(size, four)  each = Div(up, five)  chunks = SplitToSequence(y, each)"
    cases = {
        "read": case("Slice(d, front, end)", "z = SequenceAt(others, five)"),
        "joined": case("Slice(d, front, end)", f"w = ConcatFromSequence<axis = 0>(others)  {pairs}"),
        "prompt": case("Slice(x, front, end)", f"start = Shape(d)  stop = Shape(y)  w = Slice(y, start, stop) {pairs}"),
        "chunks": case("Tile(d, end)", f"{fifth}  z = SequenceAt(chunks, four)"),
    }
    check(cases, "--strict")


def test_a_size_that_no_program_can_hold_is_refused_as_a_limit():
    slices = " ".join(f"e{i} = Constant<value_ints = [{i + 1}]>()  p{i} = Slice(d, front, e{i})" for i in range(128))
    text = f"""g (float[n] d) => (float[k] z) {{
        {slices}  y = Concat<axis = 0>({", ".join(f"p{i}" for i in range(128))})
        size = Size(y)  up = Add(size, four)  each = Div(up, five)  chunks = SplitToSequence(y, each)
        z = SequenceAt(chunks, four)
    }}"""
    model = parsed(text, front=np.array([0]), four=np.array(4), five=np.array(5))
    with pytest.raises(Refused, match="passes a limit of the program format: a size expression has over 16384 parts"):
        run(model, [{"d": Data().normal(24)}])


def test_members_stay_apart_in_a_sequence_that_is_read_or_given_out():
    x = Data().normal(3, 3)
    runs, y = [{"x": x, "counts": np.full(3, 2)}], x.repeat(2, 0)
    looking = repeated(("(rows, i)", "(rows, at)"), ("more = I", "at = SequenceLength(old) more = I"))
    lagging = repeated(
        ("(float[m, 3] y)", "(float[m, 3] y, int64 length)"),
        ("all = Loop(shape, yes, none)", "all, before = Loop(shape, yes, none, none)"),
        ("seq(float[]) old)", "seq(float[]) old, seq(float[]) unread)"),
        ("seq(float[]) new)", "seq(float[]) new, seq(float[]) old)"),
        ("y = C", "length = SequenceLength(before)  y = C"),
    )
    body = REPEATED.split("{", 1)[1]
    side = "() => (seq(float[]) all, float[m, 3] y) {" + body
    given_out = parsed(
        f"""g (bool go, float[n, 3] x, int64[n] counts) => (float[m, 3] z) {{
            members, whole = If(go) <then_branch = a {side}, else_branch = b {side}>
            z = ConcatFromSequence<axis = 0>(members)
        }}""",
        yes=np.array(True),
        three=np.array([3]),
    )
    cases = {
        "looking": Case(looking, runs, [{"y": y}]),
        "given out": Case(given_out, [runs[0] | {"go": np.array(True)}], [{"z": y}]),
        "lagging": Case(lagging, runs, [{"y": y, "length": np.array(2)}]),
    }
    check(cases, "--strict")


def test_a_chain_of_branches_that_each_change_an_extent():
    def link(j):
        choice = sides(f"t = Concat<axis = 0>(x{j}, tail)", f"e = Neg(x{j})")
        return f"s{j} = ReduceSum<keepdims = 0>(x{j})  c{j} = Greater(s{j}, zero)  x{j + 1} = If(c{j}) {choice}"

    text = f"g (float[n] x0) => (float[m] x12) {{ {' '.join(map(link, range(12)))} }}"
    model = parsed(text.replace("tail", "x0"), zero=np.float32(0))
    doubling = parsed(re.sub(r"\((x\d+), tail\)", r"(\1, \1)", text), zero=np.float32(0))
    runs = [{"x0": np.float32([-1])}, {"x0": np.float32([3, -1])}]
    check({"adding": Case(model, runs), "doubling": Case(doubling, runs[:1])}, "--strict")


def test_a_loop_on_the_cpu_in_a_branch_changes_an_extent():
    loop = """t = Loop(count, yes, w) <body = step (int64 i, bool going, float[p] old) => (bool more, float[q] new) {
        more = Identity(going)  sine = Sin(old)  new = Concat<axis = 0>(sine, old)
    }>"""
    text = (
        f"g (bool go, int64 count, float[n] x) => (float[m] y) {{ w = Cos(x)  y = If(go) {sides(loop, 'e = Neg(x)')} }}"
    )
    runs = [{"go": np.array(go), "count": np.array(2), "x": Data().normal(3)} for go in (True, False)]
    check({"nested": Case(parsed(text, yes=np.array(True)), runs)}, "--keep-on-cpu", "Sin")


def test_a_size_from_data_is_bounded_by_its_name():
    model = parsed(
        """g (float[3] x) => (int32[n] y) {
            whole = Cast<to = 6>(x)
            total = ReduceSum<keepdims = 0>(whole)
            steps = Range(zero, total, one)
            y = CumSum(steps, zero)
        }""",
        zero=np.int32(0),
        one=np.int32(1),
    )
    runs = [{"x": np.array([2, 3, last], "f4")} for last in [1, -5, 4]]
    check({"range": Case(model, runs)}, "--strict")
    assert Case(model, runs).differences(run(model, runs, "--dim", "data.0=0..9")) == []
    for last in [5, 1 << 30]:
        with pytest.raises(Refused, match=f"within --dim data.0=0..9 .where data.0 = {last + 5}"):
            run(model, [{"x": np.array([2, 3, last], "f4")}], "--dim", "data.0=0..9")
