"""Downloads a Piper voice as it is published: an ONNX model and its settings."""

import argparse
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="en_US-ljspeech-medium", help="a voice with one speaker")
    arguments = parser.parse_args()
    locale, speaker, quality = arguments.model.split("-")
    stem = f"{locale.split('_')[0]}/{locale}/{speaker}/{quality}/{arguments.model}"
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for suffix, name in [(".onnx", "model.onnx"), (".onnx.json", "voice.json")]:
        shutil.copyfile(hf_hub_download("rhasspy/piper-voices", stem + suffix), arguments.folder / name)


if __name__ == "__main__":
    main()
