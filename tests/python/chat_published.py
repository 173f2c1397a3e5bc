"""Compares two greedy turns of a published model with transformers'. Usage: chat_published.py [NAME [OPTION...]]

It downloads the model, and uses the installed package for `latite export`, with the options, and `latite chat`.
"""

import subprocess
import sys
import tempfile

import torch
from chat_kit import greedy_turns
from transformers import AutoModelForCausalLM, AutoTokenizer

QUESTIONS, MOST = ["What is the capital of France?", "And of Spain?"], 32


def main(name="HuggingFaceTB/SmolLM2-135M-Instruct", *options):
    latite = [sys.executable, "-m", "latite"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*latite, "export", name, "-o", "m.ltp", "--strict", *options], cwd=folder, check=True)
        words = ["--temperature=0", f"--max-tokens={MOST}", *(f"--prompt={question}" for question in QUESTIONS)]
        got = subprocess.check_output([*latite, "chat", "m.ltp", *words], cwd=folder, text=True)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    want = "".join(f"{text}\n" for text in greedy_turns(model, AutoTokenizer.from_pretrained(name), QUESTIONS, MOST))
    print(f"latite:\n{got}transformers:\n{want}", end="")
    return got != want


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
