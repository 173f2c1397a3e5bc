"""Whole models in f16, from f32 inputs on the host to the first output on the host."""

import contextlib
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import numpy as np
from harness import Case, Export, Figures, Runner, Suite, cosine, host_ms, wait_for_turn
from latite_runner import Program
from safetensors.numpy import load_file


def export_pt2(case: Case) -> None:
    import networks
    import pytorch

    model, inputs = networks.load(case.name)
    pytorch.export(case, model, [inputs])


def export_onnx(case: Case) -> None:
    import networks
    import torch

    torch.onnx.export(*networks.load(case.name, torch.float16), case.folder / "f16.onnx", verbose=False)


def export_ncnn(case: Case) -> None:
    if ":" in case.name:
        return
    import networks
    import pnnx

    model, inputs = networks.load(case.name)
    with contextlib.chdir(case.folder):
        pnnx.export(model, "model.pt", inputs, check_trace=False)


def inputs_of(case: Case) -> list[np.ndarray]:
    return [array for _, array in sorted(load_file(case.folder / "in.0.safetensors").items())]


def expected_of(case: Case) -> np.ndarray:
    return load_file(case.folder / "out.0.safetensors")["output0"]


def measured(case: Case, step: Callable[[], np.ndarray]) -> Figures:
    return {"median_ms": host_ms(step, case.settings.seconds), "cosine": cosine(step(), expected_of(case))}


def latite(case: Case, precision: str) -> Figures:
    return Program(case, precision, "--precision", precision).bench()


def cuda(case: Case) -> Figures:
    """Gives the figures of a replayed graph, and `eager_ms`."""
    import networks
    import pytorch
    import torch

    torch.backends.cudnn.benchmark = True
    model, host = networks.load(case.name, torch.float16)
    model = model.cuda().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    host = tuple(tensor.pin_memory() for tensor in host)
    inputs = [tensor.cuda() for tensor in host]
    # The first call picks cuDNN's algorithms by timing them, so it needs the GPU to itself.
    wait_for_turn()
    graph, output = pytorch.captured(lambda: model(*inputs))
    result = output.cpu().pin_memory()

    def step(replay: bool) -> np.ndarray:
        for target, source in zip(inputs, host, strict=True):
            target.copy_(source, non_blocking=True)
        if replay:
            graph.replay()
        return result.copy_(output if replay else model(*inputs)).numpy()

    seconds = case.settings.seconds
    times = {"gpu_ms": pytorch.gpu_ms(graph.replay, seconds / 2), "eager_ms": host_ms(partial(step, False), seconds)}
    return measured(case, partial(step, True)) | times | pytorch.machine()


def webgpu(case: Case) -> Figures:
    """The faster of a plain session and a captured graph, which is refused if some nodes stay on the CPU."""
    import onnxruntime as ort
    import onnxruntime_ep_webgpu as provider

    ort.register_execution_provider_library("webgpu", provider.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == provider.get_ep_name()]

    def open_session(capture: bool) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.add_provider_for_devices(devices[:1], {"enableGraphCapture": str(int(capture)), "enableInt64": "1"})
        session = ort.InferenceSession(case.folder / "f16.onnx", options)
        if provider.get_ep_name() not in session.get_providers():
            raise RuntimeError("the session fell back to the CPU")
        return session

    def replaying(session: ort.InferenceSession) -> Callable[[], np.ndarray]:
        def on_device(array: np.ndarray) -> ort.OrtValue:
            return ort.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, "webgpu")

        inputs, output = {name: on_device(array) for name, array in feed.items()}, on_device(expected_of(case))
        binding = session.io_binding()
        binding.bind_ortvalue_output(session.get_outputs()[0].name, output)
        for name, value in inputs.items():
            binding.bind_ortvalue_input(name, value)

        def step() -> np.ndarray:
            for name, value in inputs.items():
                value.update_inplace(feed[name])
            session.run_with_iobinding(binding)
            return output.numpy()

        return step

    plain = open_session(capture=False)
    feed = {declared.name: array for declared, array in zip(plain.get_inputs(), inputs_of(case), strict=True)}
    steps = {"plain": lambda: plain.run(None, feed)[0]}
    steps["plain"]()
    try:
        step = replaying(open_session(capture=True))
        step()
        steps["captured"] = step
    except Exception as refusal:  # noqa: BLE001 - ONNX Runtime's errors share no base class.
        print("no graph capture:", refusal)
    wait_for_turn()
    best = min((measured(case, step) for step in steps.values()), key=lambda figures: figures["median_ms"])
    versions = f"{ort.__version__}, provider {version('onnxruntime-ep-webgpu')}"
    return best | {"captured": "captured" in steps, "version": versions}


def ncnn_vulkan(case: Case) -> Figures:
    if ":" in case.name:
        return {"error": "ncnn has no batch axis"}
    import ncnn

    if not ncnn.get_gpu_count():
        raise RuntimeError("ncnn finds no Vulkan device")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    if net.load_param(str(case.folder / "model.ncnn.param")) or net.load_model(str(case.folder / "model.ncnn.bin")):
        raise RuntimeError("ncnn cannot load the converted model")
    arrays = [array[0].astype(np.float32 if array.dtype.kind == "f" else np.int32) for array in inputs_of(case)]
    matrices = [ncnn.Mat(array).clone() for array in arrays]

    def step() -> np.ndarray:
        with net.create_extractor() as extractor:
            for number, matrix in enumerate(matrices):
                extractor.input(f"in{number}", matrix)
            return np.array(extractor.extract("out0")[1])

    wait_for_turn()
    return measured(case, step) | {"version": version("ncnn")}


PT2 = Export("pt2", export_pt2)
BATCH_1 = ["speech_mask_llama", "minilm", "mobilenet_v3_small", "resnet50", "vit_base", "whisper_tiny_encoder"]
SUITE = Suite(
    cases=[*BATCH_1, "resnet50:32", "vit_base:32"],
    runners={
        "latite-f16": Runner(partial(latite, precision="f16"), (PT2,)),
        "latite-f32": Runner(partial(latite, precision="f32"), (PT2,)),
        "cuda": Runner(cuda, (PT2,)),
        "ncnn": Runner(ncnn_vulkan, (PT2, Export("pnnx", export_ncnn))),
        "webgpu": Runner(webgpu, (PT2, Export("onnx", export_onnx))),
    },
)
