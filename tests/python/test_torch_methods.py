"""Programs of several methods, which share states by name."""

import io
import runpy
import subprocess
import wave
from pathlib import Path

import pytest
import torch
from harness import Function, Refused
from safetensors.torch import load_file, save_file
from transformers import WhisperForConditionalGeneration, WhisperProcessor

X = {"x": torch.tensor([1.0, 2, 3])}


def lower(cli, decompose=False, **modules):
    for name, module in modules.items():
        cli.export(module, X, decompose=decompose).rename(cli.folder / f"{name}.pt2")
    return lower_files(cli, *modules)


def lower_files(cli, *methods):
    cli.call("lower", *(f"{name}={cli.folder / name}.pt2" for name in methods), "-o", cli.folder / "m.ltp", "--strict")
    return cli.folder / "m.ltp"


def run(cli, program, *calls):
    """The first output of each `(method, inputs)`, in one session."""
    words = []
    for number, (method, inputs) in enumerate(calls):
        save_file(inputs, cli.folder / f"in{number}.safetensors")
        words += ["--method", method, "--inputs", cli.folder / f"in{number}.safetensors"]
        words += ["--outputs", cli.folder / f"out{number}.safetensors"]
    cli.call("run", program, *words)
    return [load_file(cli.folder / f"out{number}.safetensors").get("output0") for number in range(len(calls))]


def test_a_method_that_only_reads_sees_what_another_wrote(cli, decompose):
    held = {"cache": torch.randn(3, 3), "scale": torch.randn(3)}
    bodies = {
        "read": lambda x, cache, scale: (x @ cache.t()) * scale + cache.exp().sum(0),
        "write": lambda x, cache, scale: cache[1].add_(x * scale) + 1,
    }
    program = lower(cli, decompose, **{name: Function(body, **held) for name, body in bodies.items()})
    order = ["read", "write", "read", "write", "write", "read"]
    expected = [bodies[name](X["x"], **held) for name in order]
    torch.testing.assert_close(run(cli, program, *((name, X) for name in order)), expected)


def test_methods_share_a_storage_that_they_know_by_different_names(cli):
    whole = torch.randn(2, 3)
    held = {"whole": whole, "row": whole[1], "column": whole[:, 0]}
    bodies = {
        "first": lambda x, whole, row, column: row.add_(x) * 1,
        "second": lambda x, whole, row, column: whole.mul_(x) * 1,
        "read": lambda x, whole, row, column: column + x.sum(),
    }
    program = lower(cli, **{name: Function(body, **held) for name, body in bodies.items()})
    expected = [body(X["x"], **held) for body in bodies.values()]
    torch.testing.assert_close(run(cli, program, *((name, X) for name in bodies)), expected)


@pytest.mark.parametrize("name", ["first", "last"])
def test_a_reader_may_have_just_one_of_the_writers_names(cli, name):
    cache = torch.zeros(3)
    write = Function(lambda x, first, last: first.add_(x) * 1, first=cache, last=cache)
    program = lower(cli, write=write, read=Function(lambda x, **held: held[name] + x, **{name: cache}))
    torch.testing.assert_close(run(cli, program, ("write", X), ("read", X))[1], X["x"] * 2)


def test_a_reader_whose_buffer_differs_is_refused(cli):
    write = Function(lambda x, cache: cache.add_(x) * 1, cache=torch.zeros(3))
    with pytest.raises(Refused, match="cache"):
        lower(cli, write=write, read=Function(lambda x, cache: cache + x, cache=torch.ones(3)))


def speech(text, rate):
    with wave.open(io.BytesIO(subprocess.check_output(["espeak-ng", "--stdout", text]))) as sound:
        samples = torch.frombuffer(bytearray(sound.readframes(sound.getnframes())), dtype=torch.int16) / 32768
        count = len(samples) * rate // sound.getframerate()
    return torch.fft.irfft(torch.fft.rfft(samples, norm="forward"), count, norm="forward")


def test_whisper_gives_the_transcript_of_transformers(cli):
    name, example = "openai/whisper-tiny", runpy.run_path(Path(__file__).parents[2] / "examples/transcribe/export.py")
    processor, samples = WhisperProcessor.from_pretrained(name), speech("The quick brown fox.", 16000)
    features = processor(samples.numpy(), sampling_rate=16000, return_tensors="pt").input_features
    said = WhisperForConditionalGeneration.from_pretrained(name).generate(features, language="en", task="transcribe")
    assert "brown fox" in processor.decode(said[0]).lower()

    example["export"](name, cli.folder)
    prompt = processor.tokenizer.convert_tokens_to_ids(example["PROMPT"])
    # Each step is given transformers' token, so all agree only if greedy decoding does.
    tokens = torch.cat([torch.tensor(prompt), said[0]])
    steps = torch.arange(len(tokens)).split([len(prompt)] + [1] * len(said[0]))
    calls = [("decode", {"tokens": tokens[at], "positions": at.clone()}) for at in steps]
    _, *chosen = run(cli, lower_files(cli, "encode", "decode"), ("encode", {"samples": samples}), *calls)
    assert torch.cat(chosen).tolist() == [*said[0].tolist(), processor.tokenizer.eos_token_id]
