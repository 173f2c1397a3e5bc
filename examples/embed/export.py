"""Exports a sentence encoder, with mean pooling, for any number of sentences of any length."""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim
from transformers import AutoModel, AutoTokenizer

MOST_TOKENS = 256


class Encoder(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(name)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return nn.functional.normalize((states * attention_mask[..., None]).sum(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    # Padded and of more than one sentence, so that export takes neither for granted.
    example = tokenizer(["One.", "A longer sentence."], padding=True, return_tensors="pt")
    axes = {0: Dim("sentences", max=256), 1: Dim("tokens", max=MOST_TOKENS)}
    inputs = (example["input_ids"], example["attention_mask"])
    program = torch.export.export(Encoder(options.model).eval(), inputs, dynamic_shapes=[axes, axes])
    torch.export.save(program, options.folder / "model.pt2")
    tokenizer.backend_tokenizer.enable_truncation(MOST_TOKENS)
    tokenizer.backend_tokenizer.save(str(options.folder / "tokenizer.json"))


if __name__ == "__main__":
    main()
