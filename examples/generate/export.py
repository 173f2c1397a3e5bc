"""Exports a chat model as one step of greedy decoding: tokens and their positions in, the next token out."""

import argparse
import json
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache


class GreedyStep(nn.Module):
    """The KV cache is buffers that each call writes to, so latite keeps it on the device as state."""

    def __init__(self, name: str, capacity: int) -> None:
        super().__init__()
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        model.generation_config.use_cache = True
        model.generation_config.cache_implementation = "static"
        # Only the last position needs logits.
        model.get_output_embeddings().register_forward_pre_hook(lambda _, inputs: inputs[0][:, -1:])
        self.decoder = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=capacity)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.decoder(input_ids=tokens[None], cache_position=positions).argmax()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--capacity", type=int, default=2048, help="tokens that the cache holds")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    step, count = GreedyStep(options.model, options.capacity).eval(), Dim("count", min=1, max=options.capacity - 1)
    with torch.no_grad():
        example = (torch.ones(8, dtype=torch.long), torch.arange(8))
        program = torch.export.export(step, example, dynamic_shapes=[[count], [count]])
    torch.export.save(program, options.folder / "model.pt2")

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokenizer.backend_tokenizer.save(str(options.folder / "tokenizer.json"))
    message = [{"role": "user", "content": "{prompt}"}]
    template = tokenizer.apply_chat_template(message, tokenize=False, add_generation_prompt=True)
    chat = {"template": template, "stop": tokenizer.eos_token_id, "capacity": options.capacity}
    (options.folder / "chat.json").write_text(json.dumps(chat))


if __name__ == "__main__":
    main()
