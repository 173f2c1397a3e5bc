"""Exports an ImageNet classifier from timm, with its preprocessing, and writes the names of its classes."""

import argparse
from pathlib import Path

import timm
import torch
from timm.data import ImageNetInfo, resolve_model_data_config
from torch import Tensor, nn
from torch.export import Dim


class Classifier(nn.Module):
    """From the bytes of a square picture of any size to the five likeliest classes."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = timm.create_model(name, pretrained=True)
        config = resolve_model_data_config(self.model)
        self.side = config["input_size"][-1]
        self.margin = round(self.side * (1 / config["crop_pct"] - 1) / 2)
        self.mean, self.deviation = (nn.Buffer(torch.tensor(config[key])[:, None, None]) for key in ("mean", "std"))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        picture = pixels.permute(2, 0, 1)[None] / 255
        picture = nn.functional.interpolate(picture, self.side + 2 * self.margin, mode="bicubic", antialias=True)
        middle = picture.narrow(2, self.margin, self.side).narrow(3, self.margin, self.side)
        probabilities, classes = self.model((middle - self.mean) / self.deviation)[0].softmax(0).topk(5)
        return probabilities, classes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="resnet50.a1_in1k")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    side = Dim("side", min=16, max=8192)
    example = torch.zeros(480, 480, 3, dtype=torch.uint8)
    program = torch.export.export(Classifier(options.model).eval(), (example,), dynamic_shapes=[{0: side, 1: side}])
    torch.export.save(program, options.folder / "model.pt2")
    classes = ImageNetInfo()
    names = (classes.index_to_description(index) for index in range(classes.num_classes()))
    (options.folder / "classes.txt").write_text("\n".join(names))


if __name__ == "__main__":
    main()
