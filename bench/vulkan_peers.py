"""Whole models in f16 beside ncnn and ONNX Runtime's WebGPU provider, from f32 on the host to f32 on the host."""

import contextlib
from collections.abc import Callable
from importlib.metadata import version

import graphs
import networks
import numpy as np
import pytorch
import torch
from harness import Case, Figures, Suite, Timer, cosine, host_ms


class HalfInside(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model.half()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*networks.in_f16(inputs)).float()


def measured(case: Case, step: Callable[[], np.ndarray]) -> Figures:
    return {"median_ms": host_ms(step, case.settings.seconds), "cosine": cosine(step(), pytorch.answer(case))}


def webgpu(case: Case) -> Timer:
    """The faster of a plain session and a captured graph, which is refused if some nodes stay on the CPU."""
    import onnxruntime as ort
    import onnxruntime_ep_webgpu as provider

    case.once("pt2", graphs.export)
    model, given = networks.load(case.name)
    torch.onnx.export(HalfInside(model).eval(), given, case.folder / "f16.onnx", verbose=False)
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

        inputs, output = {name: on_device(array) for name, array in feed.items()}, on_device(pytorch.answer(case))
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
    feed = {declared.name: tensor.numpy() for declared, tensor in zip(plain.get_inputs(), given, strict=True)}
    steps = {"plain": lambda: plain.run(None, feed)[0]}
    steps["plain"]()
    try:
        step = replaying(open_session(capture=True))
        step()
        steps["captured"] = step
    except Exception as refusal:  # ONNX Runtime's errors share no base class.
        print("no graph capture:", refusal)
    notes = {"captured": "captured" in steps}
    versions = {"version": f"{ort.__version__}, provider {version('onnxruntime-ep-webgpu')}"}
    return lambda: min((measured(case, s) for s in steps.values()), key=lambda it: it["median_ms"]) | notes | versions


def ncnn_vulkan(case: Case) -> Timer:
    import ncnn
    import pnnx

    case.once("pt2", graphs.export)
    model, given = networks.load(case.name)
    with contextlib.chdir(case.folder):
        pnnx.export(model, "model.pt", given, check_trace=False)
    if not ncnn.get_gpu_count():
        raise RuntimeError("ncnn finds no Vulkan device")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    if net.load_param(str(case.folder / "model.ncnn.param")) or net.load_model(str(case.folder / "model.ncnn.bin")):
        raise RuntimeError("ncnn cannot load the converted model")
    arrays = [tensor[0].numpy().astype(np.float32 if tensor.is_floating_point() else np.int32) for tensor in given]
    matrices = [ncnn.Mat(array).clone() for array in arrays]

    def step() -> np.ndarray:
        with net.create_extractor() as extractor:
            for number, matrix in enumerate(matrices):
                extractor.input(f"in{number}", matrix)
            return np.array(extractor.extract("out0")[1])

    return lambda: measured(case, step) | {"version": version("ncnn")}


SUITE = Suite(list(networks.FOR_VULKAN_PEERS), {"latite": graphs.latite, "ncnn": ncnn_vulkan, "webgpu": webgpu})
