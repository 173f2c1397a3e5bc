"""Language models beside llama.cpp, in tokens per second: a prefill, and decoding from an empty cache.

Both bring the last position's logits to the host. llama.cpp decodes at every position up to `DECODED`; latite repeats
the step in the middle of that range.
"""

import json
import os
import subprocess
from functools import partial
from statistics import median

import numpy as np
from harness import Case, Export, Figures, Runner, Suite, wait_for_turn
from latite_runner import Program
from shapes import DECODERS

CAPACITY, PROMPT, DECODED = 1024, 512, 128


def export_pt2(case: Case) -> None:
    import llama
    import pytorch
    import torch

    shape = DECODERS[case.name]
    torch.manual_seed(0)
    # A GPU draws a billion random weights in no time.
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = llama.CachedDecoder(shape, CAPACITY)
    steps = [torch.arange(PROMPT), torch.tensor([DECODED // 2])]
    runs = [(torch.randint(shape.vocabulary, (1, len(positions))), positions) for positions in steps]
    count = torch.export.Dim("tokens", min=1, max=CAPACITY - 1)
    pytorch.export(case, model.cpu().eval(), list(runs), ({1: count}, {0: count}))


def latite(case: Case, weights: str) -> Figures:
    program = Program(
        case,
        weights,
        "--precision",
        "f16",
        *([] if weights == "f16" else ["--quantize", weights, f"--quantize-layer=*={weights}"]),
    )
    prefill, decode = program.bench(run=0), program.bench(run=1)
    figures = decode | {"prefill": PROMPT * 1e3 / prefill["median_ms"], "decode": 1e3 / decode["median_ms"]}
    if case.settings.profile:
        figures["profile"] = f"prefill\n{prefill['profile']}\ndecode\n{decode['profile']}"
    return figures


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


def llama_bench(case: Case, weights: str) -> Figures:
    flags = ["-m", f"{weights}.gguf", "-ngl", "99", "-fa", "1", "-p", str(PROMPT), "-o", "json"]
    llama_cpp(case, "llama-bench", *flags, "-n", "1", "-r", "1")  # Fills the driver's pipeline cache.
    wait_for_turn()
    prefill, decode = json.loads(llama_cpp(case, "llama-bench", *flags, "-n", str(DECODED), "-r", "9"))
    if "Vulkan" not in decode["backends"] or not decode["gpu_info"]:
        raise RuntimeError("llama.cpp did not run on Vulkan")
    machine = {"device": decode["gpu_info"], "version": f"build {decode['build_number']}"}
    # The median, as for latite: a repetition that compiles a pipeline would drag the mean down.
    return {"prefill": median(prefill["samples_ts"]), "decode": median(decode["samples_ts"])} | machine


PT2, GGUF = Export("pt2", export_pt2), Export("gguf", export_gguf)
SUITE = Suite(
    cases=["llama-135m", "llama-1b"],
    runners={
        "latite-f16": Runner(partial(latite, weights="f16"), (PT2,)),
        "latite-q4": Runner(partial(latite, weights="q4"), (PT2,)),
        "llama.cpp-f16": Runner(partial(llama_bench, weights="f16"), (GGUF,)),
        "llama.cpp-q4": Runner(partial(llama_bench, weights="q4"), (GGUF,)),
    },
)
