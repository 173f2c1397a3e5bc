"""Language models beside llama.cpp: the milliseconds of a step, by its tokens and by how many are cached already.

Both bring the last position's logits to the host.
"""

import json
import os
import subprocess
from functools import partial
from statistics import median

import llama
import numpy as np
import pytorch
import torch
from harness import Case, Figures, Suite, Timer
from latite_runner import Program
from shapes import DECODERS, DEPTHS, FEW, PROMPT, step_name

CAPACITY, DECODED = 32_768, 32
STEPS = [(tokens, depth) for depth in DEPTHS for tokens in (1, PROMPT)] + [(FEW, DEPTHS[0])]


def export_pt2(case: Case) -> None:
    shape = DECODERS[case.name]
    torch.manual_seed(0)

    def inputs(tokens: int, depth: int) -> tuple[torch.Tensor, ...]:
        return torch.randint(shape.vocabulary, (1, tokens)), depth + torch.arange(tokens)

    # Runs are made in the order of their names, so the checked ones start from an empty cache.
    checked = {"0": inputs(PROMPT, 0), "1": inputs(1, PROMPT), "2": inputs(FEW, PROMPT + 1)}
    # A GPU draws a billion random weights in no time.
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with device:
        model = llama.CachedDecoder(shape, CAPACITY).eval()
    for run, given in checked.items():
        pytorch.save_answer(case, model(*(tensor.to(device) for tensor in given)), run)
    for name, buffer in model.named_buffers():
        if name.endswith(("keys", "values")):
            buffer.zero_()
    count = torch.export.Dim("tokens", min=1, max=CAPACITY - 1)
    timed = {step_name(*step): inputs(*step) for step in STEPS}
    pytorch.export(case, model.cpu(), checked | timed, ({1: count}, {0: count}))


def latite(case: Case, flags: tuple[str, ...] = (), baseline: bool = False) -> Timer:
    case.once("pt2", export_pt2)
    program = Program(case, "--precision", "f16", *flags, baseline=baseline)

    def timer() -> Figures:
        steps = {name: program.bench(run=name) for name in (step_name(*step) for step in STEPS)}
        return steps[step_name(*STEPS[0])] | {name: figures["median_ms"] for name, figures in steps.items()}

    return timer


def llama_cpp(case: Case, tool: str, *arguments: str) -> str:
    folder = case.settings.llama_cpp
    environment = dict(os.environ)
    if folder is not None:
        tool = str(folder / "bin" / tool)
        paths = [str(folder / "lib"), environment.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
    command = [tool, *arguments]
    return subprocess.run(command, cwd=case.folder, env=environment, stdout=subprocess.PIPE, check=True).stdout.decode()


def export_gguf(case: Case) -> None:
    import gguf

    shape = DECODERS[case.name]
    writer = gguf.GGUFWriter(case.folder / "f16.gguf", "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(shape.vocabulary)
    writer.add_context_length(CAPACITY)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_rope_dimension_count(shape.head_size)
    writer.add_layer_norm_rms_eps(1e-5)
    width, kv_width = shape.width, shape.kv_heads * shape.head_size
    block = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (kv_width, width),
        "attn_v": (kv_width, width),
        "attn_output": (width, width),
        "ffn_norm": (width,),
        "ffn_gate": (shape.hidden, width),
        "ffn_up": (shape.hidden, width),
        "ffn_down": (width, shape.hidden),
    }
    sizes = {"token_embd": (shape.vocabulary, width), "output_norm": (width,)}
    sizes |= {f"blk.{layer}.{name}": size for layer in range(shape.layers) for name, size in block.items()}
    # The time does not depend on the values, so every matrix repeats one draw.
    noise = (0.02 * np.random.default_rng(0).standard_normal(1_000_003)).astype(np.float16)
    for name, size in sizes.items():
        writer.add_tensor(f"{name}.weight", np.resize(noise, size) if len(size) == 2 else np.ones(size, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    llama_cpp(case, "llama-quantize", "--pure", "f16.gguf", "q4.gguf", "Q4_0")


def llama_bench(case: Case, weights: str) -> Timer:
    case.once("gguf", export_gguf)

    def measure(repetitions: int) -> Figures:
        flags = f"-m {weights}.gguf -ngl 99 -fa 1 -o json -r {repetitions}"
        selections = [f"-p {PROMPT} -n {DECODED} -d {','.join(map(str, DEPTHS))}", f"-p {FEW} -n 0 -d {DEPTHS[0]}"]
        figures: Figures = {}
        for selection in selections:
            for test in json.loads(llama_cpp(case, "llama-bench", *f"{flags} {selection}".split())):
                if "Vulkan" not in test["backends"] or not test["gpu_info"]:
                    raise RuntimeError("llama.cpp did not run on Vulkan")
                tokens = test["n_prompt"] or 1
                # The median, as for latite: a repetition that builds a pipeline would drag the mean down.
                figures[step_name(tokens, test["n_depth"])] = 1e3 * tokens / median(test["samples_ts"])
                figures |= {"device": test["gpu_info"], "version": f"build {test['build_number']}"}
        return figures

    # Fills the driver's pipeline cache. Without it, llama.cpp shows as little as a third of its speed.
    measure(1)
    return partial(measure, 5)


SUITE = Suite(
    cases=["llama-1b"],
    runners={
        "latite-q4": partial(latite, flags=("--quantize", "q4")),
        "latite-all-q4": partial(latite, flags=("--quantize", "q4", "--quantize-layer=*=q4")),
        "llama.cpp-q4": partial(llama_bench, weights="q4"),
        "latite-f16": latite,
        "llama.cpp-f16": partial(llama_bench, weights="f16"),
    },
    extras={"baseline-q4": partial(latite, flags=("--quantize", "q4"), baseline=True)},
)
