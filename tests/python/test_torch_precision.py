"""Models that `--precision f16` would break if it halved everything."""

import latite
import pytest
import torch
import torch.nn.functional as F
from harness import Function, Refused
from safetensors.torch import save_file
from torch import nn

HALF = ("--precision", "f16")


def test_a_log_mel_front_end_takes_loud_and_faint_sounds(cli):
    def model(x, window, basis, filters):
        magnitude = torch.stft(x, 64, 32, window=window, return_complex=True).abs()
        re, im = F.conv1d(x[:, None], basis, stride=32).chunk(2, 1)
        return [(filters @ bins).clamp(min=1e-12).log10() for bins in (magnitude, magnitude**2, re**2 + im**2)]

    window = torch.hann_window(64)
    waves = torch.fft.rfft(torch.eye(64)).T * window
    held = {"window": window, "basis": torch.cat([waves.real, waves.imag])[:, None], "filters": torch.rand(8, 33) / 50}
    runs = [{"x": torch.randn(1, 320) * gain} for gain in (0.1, 1e5, 1e-6)]
    cli.check(Function(model, **held), *runs, options=HALF, atol=1e-4)


def test_an_overflow_is_named_and_its_advice_works(cli):
    def model(x, up, down):
        return down(F.relu(up(x)))

    module = Function(model, up=nn.Linear(16, 16), down=nn.Linear(16, 16))
    module.up.weight.data *= 1e4
    inputs = {"x": torch.randn(8, 16) * 100}
    with pytest.raises(Refused, match="node `relu` overflowed f16; lower with --keep-f32 'relu'"):
        cli.check(module, inputs, options=HALF)
    save_file(inputs, sample := cli.folder / "sample.safetensors")
    cli.check(module, inputs, options=(*HALF, "--calibrate", str(sample)), atol=1e3)
    for remedy in [{"keep_f32": "relu"}, {"keep_f32": ["down"]}, {"calibrate": inputs}]:
        program = latite.lower(module, inputs, precision="f16", **remedy)
        torch.testing.assert_close(program(**inputs)["output0"], module(**inputs), rtol=0, atol=1e3)
    with pytest.warns(UserWarning, match="--keep-f32 dwon matches no module"):
        latite.report(module, inputs, precision="f16", keep_f32="dwon")
