"""Writes the model of `latite demo`, with its inputs and PyTorch's output.

Usage: PYTHONPATH=bench python demo/export.py
"""

import os
from pathlib import Path

import torch
from llama import SpeechMaskLlama, speech_inputs
from safetensors.torch import save_file
from shapes import Shape

FOLDER = Path(__file__).resolve().parent
SHAPE = Shape(layers=2, width=64, hidden=128, heads=4, kv_heads=2, vocabulary=128)
TOKENS = 64


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    model = SpeechMaskLlama(SHAPE, TOKENS).eval()
    tokens, is_prompt = speech_inputs(SHAPE, batch=1, length=TOKENS)
    program = torch.export.export(model, (tokens, is_prompt))
    for node in program.graph.nodes:
        # Keeps the project's own frames, without the folder that it was checked out in.
        frames = node.meta.get("stack_trace", "").split('File "')
        root = f"{FOLDER.parent}{os.sep}"
        node.meta["stack_trace"] = "".join(f'File "{f.removeprefix(root)}' for f in frames if f.startswith(root))
    torch.export.save(program, FOLDER / "model.pt2")
    save_file({"tokens": tokens, "is_prompt": is_prompt}, FOLDER / "inputs.safetensors")
    save_file({"output0": model(tokens, is_prompt)}, FOLDER / "outputs.safetensors")


if __name__ == "__main__":
    main()
