"""Builds ONNX models, runs them with the `latite` command, and compares the results."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import safetensors
import safetensors.numpy
from harness import Latite
from onnx import helper, numpy_helper

Arrays = Mapping[str, np.ndarray]

DTYPES = {"BOOL": "bool", "BF16": ml_dtypes.bfloat16} | {
    f"{kind.upper()}{bits}": f"{kind}{bits // 8}" for kind in "iuf" for bits in (8, 16, 32, 64)
}
# The newest that every supported ONNX Runtime reads.
IR_VERSION = 10


def run_file(model: Path, runs: Sequence[Arrays], *options: str) -> list[Arrays]:
    """Lowers the model to `model.ltp` beside it, and gives the outputs of each run."""
    latite, program, pairs = Latite(model.parent).call, model.with_name("model.ltp"), []
    latite("lower", model, "-o", program, *options)
    for number, inputs in enumerate(runs):
        given = model.with_name(f"in.{number}.safetensors")
        safetensors.numpy.save_file({name: np.array(array, order="C") for name, array in inputs.items()}, given)
        pairs += ["--inputs", given, "--outputs", model.with_name(f"out.{number}.safetensors")]
    latite("run", program, *pairs)
    files = [safetensors.deserialize(Path(path).read_bytes()) for path in pairs[3::4]]
    return [
        {name: np.frombuffer(entry["data"], DTYPES[entry["dtype"]]).reshape(entry["shape"]) for name, entry in file}
        for file in files
    ]


def run(model: onnx.ModelProto, runs: Sequence[Arrays], *options: str) -> list[Arrays]:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "model.onnx"))
        return run_file(Path(folder, "model.onnx"), runs, *options)


def reference(model: onnx.ModelProto, runs: Sequence[Arrays]) -> list[Arrays]:
    """What ONNX Runtime gives on the CPU, with no optimisation."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(names, dict(inputs)), strict=True)) for inputs in runs]


def difference(actual: np.ndarray, expected: np.ndarray, rtol: float, atol: float) -> str | None:
    """How two arrays differ, if they do. Integers and bools must have the same bytes."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "iub":
        unsigned = f"u{expected.itemsize}"
        wrong = actual.view(unsigned) != expected.view(unsigned)
    else:
        wrong = ~np.isclose(actual.astype("f8"), expected.astype("f8"), rtol=rtol, atol=atol, equal_nan=True)
    if not wrong.any():
        return None
    return f"differs in {wrong.sum()} of {wrong.size}: {actual[wrong][:4]}, not {expected[wrong][:4]}"


@dataclass
class Case:
    """A model and its runs. Without `expected`, ONNX Runtime gives the answers."""

    model: onnx.ModelProto
    runs: Sequence[Arrays]
    expected: Sequence[Arrays] = field(default_factory=list)
    rtol: float = 1e-4
    atol: float = 1e-5

    def differences(self, actual: Sequence[Arrays]) -> list[str]:
        found = [
            (f"run {number}: {name}", difference(outputs[name], np.asarray(array), self.rtol, self.atol))
            for number, expected in enumerate(self.expected or reference(self.model, self.runs))
            for outputs in [actual[number]]
            for name, array in expected.items()
        ]
        return [f"{place} {problem}" for place, problem in found if problem]


def declared(name: str, arrays: Sequence[np.ndarray]) -> onnx.ValueInfoProto:
    """The type of all these arrays. An axis that differs between them is named after its extents."""
    extents = zip(*(array.shape for array in arrays), strict=True)
    shape = [sizes[0] if len(set(sizes)) == 1 else "n" + "_".join(map(str, sizes)) for sizes in extents]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(arrays[0].dtype), shape)


def model_of(graph: onnx.GraphProto, opset: int = 21, functions: Sequence[onnx.FunctionProto] = ()) -> onnx.ModelProto:
    domains = {"com.microsoft", *(function.domain for function in functions)}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in sorted(domains))]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, functions=functions)


def parsed(text: str, opset: int = 21, **weights: np.ndarray) -> onnx.ModelProto:
    """A model from a graph in ONNX's text syntax."""
    graph = onnx.parser.parse_graph(text)
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model_of(graph, opset)


def merged(models: Sequence[onnx.ModelProto]) -> onnx.ModelProto:
    """Independent models as one, so that they share a process and a device. Each is a function with its own opset, and
    its inputs and outputs are named `NUMBER.NAME`."""
    graph, functions = helper.make_graph([], "merged", [], []), []
    for number, model in enumerate(models):
        weights = {tensor.name: tensor for tensor in model.graph.initializer}
        nodes = [helper.make_node("Constant", [], [name], value=tensor) for name, tensor in weights.items()]
        ends = [[info for info in model.graph.input if info.name not in weights], list(model.graph.output)]
        inputs, outputs = ([info.name for info in infos] for infos in ends)
        body = [*nodes, *model.graph.node]
        functions += [helper.make_function("case", f"case{number}", inputs, outputs, body, model.opset_import)]
        functions += model.functions
        for infos, renamed in zip(ends, [graph.input, graph.output], strict=True):
            for info in infos:
                renamed.append(info)
                renamed[-1].name = f"{number}.{info.name}"
                for dim in renamed[-1].type.tensor_type.shape.dim:
                    if dim.dim_param:
                        dim.dim_param = f"{number}.{dim.dim_param}"
        names = ([f"{number}.{name}" for name in side] for side in (inputs, outputs))
        graph.node.append(helper.make_node(f"case{number}", *names, name=str(number), domain="case"))
    return model_of(graph, functions=functions)


def run_together(cases: Sequence[Case], *options: str) -> list[list[Arrays]]:
    """Each case's outputs, from one program. A case with fewer runs than the others repeats its last."""
    runs = [
        {
            f"{number}.{name}": array
            for number, case in enumerate(cases)
            for name, array in case.runs[min(step, len(case.runs) - 1)].items()
        }
        for step in range(max(len(case.runs) for case in cases))
    ]
    results = run(merged([case.model for case in cases]), runs, *options)
    return [
        [{info.name: outputs[f"{number}.{info.name}"] for info in case.model.graph.output} for outputs in results]
        for number, case in enumerate(cases)
    ]


def check(cases: Mapping[str, Case], *options: str) -> None:
    """Asserts that every case gives its answers, and names those that do not."""
    results = run_together(list(cases.values()), *options)
    wrong = [
        f"{name}: {problem}"
        for (name, case), actual in zip(cases.items(), results, strict=True)
        for problem in case.differences(actual)
    ]
    assert not wrong, "\n".join(wrong)


@dataclass
class Weight:
    array: np.ndarray


def weight(values: object, dtype: object = None) -> Weight:
    """An operand that is a constant. Python floats become float32."""
    array = np.asarray(values, dtype)
    return Weight(array.astype("f4") if array.dtype == "f8" and dtype is None else array)


Operand = np.ndarray | Sequence[np.ndarray] | Weight | None


def node(op: str, *operands: Operand, outputs: int = 1, opset: int = 21, **attributes: object) -> Case:
    """A model of one node. An operand that is a list has an array for each run; `ms.Op` is in com.microsoft."""
    names = ["" if operand is None else f"x{number}" for number, operand in enumerate(operands)]
    given = dict(zip(names, operands, strict=True))
    weights = [numpy_helper.from_array(x.array, name) for name, x in given.items() if isinstance(x, Weight)]
    inputs = {
        name: x if isinstance(x, list) else [x] for name, x in given.items() if name and not isinstance(x, Weight)
    }
    results = [f"y{number}" for number in range(outputs)]
    domain = "com.microsoft" if op.startswith("ms.") else ""
    only = helper.make_node(op.removeprefix("ms."), names, results, domain=domain, **attributes)
    infos = [declared(name, arrays) for name, arrays in inputs.items()]
    graph = helper.make_graph([only], op, infos, [onnx.ValueInfoProto(name=name) for name in results], weights)
    steps = range(max(map(len, inputs.values()), default=1))
    return Case(model_of(graph, opset), [{name: x[step % len(x)] for name, x in inputs.items()} for step in steps])


class Data:
    """Seeded arrays."""

    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)

    def normal(self, *shape: int) -> np.ndarray:
        return self.random.standard_normal(shape).astype("f4")

    def normals(self, *shapes: tuple[int, ...]) -> list[np.ndarray]:
        return [self.normal(*shape) for shape in shapes]

    def integers(self, dtype: str, low: int, high: int, *shape: int) -> np.ndarray:
        return self.random.integers(low, high, shape).astype(dtype)

    def bits(self, dtype: str, *shape: int) -> np.ndarray:
        """Every bit is random."""
        return np.frombuffer(self.random.bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize), dtype).reshape(shape)

    def coins(self, *shape: int) -> np.ndarray:
        return np.asarray(self.random.permutation(int(np.prod(shape))) % 2 == 0).reshape(shape)
