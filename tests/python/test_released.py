"""The released command and Python package still offer all that they did.

`tests/released/` lists that, one fact to a line. Running this file lists it anew, for a new release.
"""

import inspect
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import latite
import numpy as np
import onnx
import pytest
from harness import Latite
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/released"
DEMO, SAMPLE = ROOT / "demo/model.pt2", ROOT / "runtime/tests/format1/sample.ltp"
# Their keys are the model's names, or the compiler's.
MAPS = {"sizes", "rewrites", "kernels", "fusions"}
UNKNOWN_OP = '<ir_version: 9, opset_import: ["": 18, "my": 1]> g (float[4] x) => (float[4] y) { y = my.Op(x) }'


def flags(cli: Latite) -> Iterator[str]:
    for command in set(re.findall(r"^  ([a-z]+)  ", cli.call("--help"), re.MULTILINE)) - {"help"}:
        page = cli.call(command, "-h")
        usage = re.search(rf"Usage: \S+ {command}(.*)", page)[1]
        required = re.sub(r" \[.*?\](\.\.\.)?(?= |$)", "", usage)
        yield f"{command} requires:{required}"
        for entry in re.split(r"\n(?= {2,6}[-<\[])", page)[1:]:
            short, name, value = re.match(r" *(-\w, )?([\w-]+|\S+)( <|\[=)?", entry).groups("")
            yield f"{command} {name}" + {"": "", " <": " VALUE", "[=": "[=VALUE]"}[value]
            if short:
                yield f"{command} {short[:2]} is {name}"
            entry = " ".join(entry.split())
            yield from (f"{command} {name} is {it} by default" for it in re.findall(r"\[default: (\w+)\]", entry))
            for choices in re.findall(r"\[possible values: (.*?)\]", entry):
                yield from (f"{command} {name} takes {choice}" for choice in choices.split(", "))


def keys(value: object, path: str) -> Iterator[str]:
    yield path
    match value:
        case dict():
            for key, item in value.items():
                yield from keys(item, f"{path}.{'*' if path.rpartition('.')[2] in MAPS else key}")
        case list():
            yield from (fact for item in value for fact in keys(item, f"{path}[]"))
        case bool() | str():
            yield f"{path}: {type(value).__name__}"
        case int() | float():
            yield f"{path}: number"


def command_facts(folder: Path) -> set[str]:
    cli, unknown, trace = Latite(folder), folder / "unknown.onnx", folder / "trace.json"
    onnx.save(onnx.parser.parse_model(UNKNOWN_OP), unknown)
    np.save(folder / "ids.npy", np.array([1, 6, 4]))
    cli.call("run", SAMPLE, "--inputs", folder / "ids.npy", "--trace", trace)
    cli.call("lower", DEMO, "-o", folder / "demo.ltp")
    facts = {*flags(cli), *keys(json.loads(trace.read_text()), "run --trace ")}
    for label, words in [
        ("devices", []),
        ("report", [DEMO, "--keep-on-cpu", "logical_or", "--quantize", "q4", "--group-size", "16"]),
        ("report", [unknown]),
        ("inspect", [SAMPLE]),
        ("inspect", [folder / "demo.ltp"]),
        ("inspect --dispatch 0", [SAMPLE]),
        ("bench", [SAMPLE, "--seconds", "0", "--profile"]),
    ]:
        facts |= set(keys(json.loads(cli.call(*label.split(), *words, "--json")), f"{label} --json "))
    return {fact.strip() for fact in facts}


def members(item: object, name: str) -> Iterator[str]:
    yield name
    if inspect.isfunction(item):
        parameters = list(inspect.signature(item).parameters.values())
        needed = [it.name for it in parameters if it.default is it.empty and "VAR" not in it.kind.name]
        yield f"{name} requires ({', '.join(needed)})"
        for place, it in enumerate(parameters):
            where = it.kind.name.lower() + f" {place}" * (it.kind <= it.POSITIONAL_OR_KEYWORD)
            yield f"{name}({it.name}) is {where}" + f", by default {it.default!r}" * (it.default is not it.empty)
    elif inspect.isclass(item):
        yield from (f"{name} is a {base.__name__}" for base in item.__mro__[1:-1])
        yield from (f"{name}.{field}" for field in inspect.get_annotations(item))
        for member, value in vars(item).items():
            if not member.startswith("_") or member in ("__call__", "_repr_html_"):
                yield from members(value, f"{name}.{member}")


def python_facts(_: Path) -> set[str]:
    items = {name: getattr(latite, name) for name in latite.__all__}
    items |= {f"ort.{name}": getattr(latite.ort, name) for name in ["PROVIDER", "add_to", "library_path"]}
    program = latite.load(SAMPLE)
    objects = [program, program.methods["forward"], latite.report(DEMO), latite.ModelError("")]
    fields = {f"latite.{type(it).__name__}.{name}" for it in objects for name in vars(it) if name[0] != "_"}
    return fields | {fact for name, item in items.items() for fact in members(item, f"latite.{name}")}


LISTS = {"command.txt": command_facts, "python.txt": python_facts}


@pytest.mark.parametrize("name", LISTS)
def test_every_released_fact_holds(name, tmp_path):
    released = set((RELEASED / name).read_text().splitlines())
    assert released and sorted(released - LISTS[name](tmp_path)) == []


def test_a_released_python_client_runs(tmp_path):
    inputs, (logits,) = (
        load_file(ROOT / "demo/inputs.safetensors"),
        load_file(ROOT / "demo/outputs.safetensors").values(),
    )
    latite.lower(DEMO, strict=True, precision="f32", self_test=True, output=tmp_path / "demo.ltp").self_test()
    np.testing.assert_allclose(latite.load(tmp_path / "demo.ltp")(**inputs)["output0"], logits, atol=1e-4)
    with pytest.raises(latite.UnsupportedError):
        latite.lower(DEMO, strict=True, keep_on_cpu="logical_or")

    program = latite.load(SAMPLE.read_bytes(), device=0)
    assert program.device in latite.devices()[0]
    assert program.outputs["output0"] == latite.Declared("f32", (4,))
    assert program([1, 6, 4])["output1"].tolist() == [60, 40]
    assert program.state("total").tolist() == [22, 23.5, 25, 26.5] and not program.fork().state("total").any()
    with pytest.raises(latite.RunError):
        program(ids=np.array([8]))


if __name__ == "__main__":
    for name in LISTS:
        with tempfile.TemporaryDirectory() as folder:
            (RELEASED / name).write_text("".join(f"{fact}\n" for fact in sorted(LISTS[name](Path(folder)))))
