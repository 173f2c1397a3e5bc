"""The model behind sample.ltp: it has a weight, a state, a size that varies, and a step that only the CPU can take.

Running this writes the model to the path given, and rewrites expected.txt from PyTorch. sample.ltp came from
`latite lower MODEL.pt2 -o sample.ltp --self-test`. Never replace it: every later release must run that very file.
"""

import sys
from pathlib import Path

import torch


class Sample(torch.nn.Module):
    total: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        rows = 2.0 * torch.arange(8)[:, None] + 0.5 * torch.arange(4)
        self.embedding = torch.nn.Embedding.from_pretrained(rows)
        self.register_buffer("total", torch.zeros(4))

    def forward(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        self.total.add_(self.embedding(ids).sum(0))
        return self.total.clone(), ids[ids > 3] * 10


def main() -> None:
    sizes = {"ids": {0: torch.export.Dim("n", min=1, max=4096)}}
    torch.export.save(torch.export.export(Sample(), (torch.tensor([1, 6, 4]),), dynamic_shapes=sizes), sys.argv[1])
    model = Sample()
    lines = ["# One run a line, in one session: ids | output0 | output1"]
    for ids in [[1, 6, 4], [0], [7, 7, 2, 5, 3, 4, 0, 1, 6], [3, 2]]:
        tensors = [ids, *(output.tolist() for output in model(torch.tensor(ids)))]
        lines.append(" | ".join(" ".join(map(str, values)) for values in tensors).rstrip())
    Path(__file__).with_name("expected.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
