"""The model behind sample.ltp: format 1's, a scan that takes several dispatches when it is long, a loop and a branch.

textures.ltp is a stack of convolutions whose activations and weights are textures. relays.ltp hands two counts and a
condition from stage to stage.

Running this rewrites them with the command in $LATITE, or else `latite`, and the .txt files from PyTorch. Once format 2
is released, never run it again: every later release must run those very files.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import torch

HERE = Path(__file__).parent
RUNS = [([1, 6, 4], 1), ([0], 1), ([7, 7, 2, 5, 3, 4, 0, 1, 6], 2), ([3, 0, 1], 30_001), ([3, 2], 1)]


class Sample(torch.nn.Module):
    total: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        rows = 2.0 * torch.arange(8)[:, None] + 0.5 * torch.arange(4)
        self.embedding = torch.nn.Embedding.from_pretrained(rows)
        self.register_buffer("total", torch.zeros(4))

    def forward(self, ids: torch.Tensor) -> tuple[torch.Tensor, ...]:
        self.total.add_(self.embedding(ids).sum(0))
        sums = ids.cumsum(0).sum(0, keepdim=True)
        (small,) = torch.while_loop(lambda x: x.sum() > 9, lambda x: (x // 3,), (sums,))
        chosen = torch.cond(small.sum() % 2 == 0, lambda x: x.amax(0, True), lambda x: x[-1:] * 2, (ids,))
        return self.total.clone(), ids[ids > 3] * 10, torch.cat([sums, small, chosen])


class Relays(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = torch.cond(x.sum() > 20, lambda x: x.cumsum(0), lambda x: x - x.amax() // 2, (x,))
        positive = y[y > 0].flip(0)
        return positive[positive % 2 == 0]


def lower(exported: torch.export.ExportedProgram, name: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch.export.save(exported, path := f"{folder}/model.pt2")
        command = os.environ.get("LATITE", "latite")
        subprocess.run([command, "lower", path, "-o", HERE / name, "--self-test", *options], check=True)


def write_relays() -> None:
    sizes = {"x": {0: torch.export.Dim("n", min=1)}}
    exported = torch.export.export(Relays(), (torch.tensor([1, 6, 4]),), dynamic_shapes=sizes)
    lower(exported, "relays.ltp", "--target", "vulkan-1.1-minimum")
    lines = ["# x | output0"]
    for x in [[1, 6, 4, 9, -2], [8, 2, 4, 6, 10], [-3, -3, -8, -9, -4], [7, 7, -2, 5, 3, 4], [2]]:
        lines.append(" | ".join(" ".join(map(str, row)) for row in [x, Relays()(torch.tensor(x)).tolist()]).strip())
    (HERE / "relays.txt").write_text("\n".join(lines) + "\n")


def main() -> None:
    write_relays()
    torch.manual_seed(0)
    stack = torch.nn.Sequential(*(torch.nn.Conv2d(16, 16, 3, padding=1) for _ in range(4)))
    in_textures = ["--storage", "texture3d", "--precision", "f16", "--target", "android-2022"]
    lower(torch.export.export(stack, (torch.zeros(1, 16, 6, 6),)), "textures.ltp", *in_textures)
    sizes = {"ids": {0: torch.export.Dim("n", min=1, max=1 << 20)}}
    lower(torch.export.export(Sample(), (torch.tensor([1, 6, 4]),), dynamic_shapes=sizes), "sample.ltp")
    model = Sample()
    lines = ["# One run a line, in one session: ids * repeats | output0 | output1 | output2"]
    for ids, repeats in RUNS:
        outputs = [" ".join(map(str, output.tolist())) for output in model(torch.tensor(ids * repeats))]
        lines.append(" | ".join([f"{' '.join(map(str, ids))} * {repeats}", *outputs]))
    (HERE / "expected.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
