"""Sizes and positions that PyTorch rounds from floats."""

import torch
import torch.nn.functional as F
from torch.export import Dim

LENGTHS = [23, 10, 30, 45, 49, 90, 98, 170, 330, 1290]
DYNAMIC = {"x": {2: Dim.DYNAMIC}}


def ramps(lengths):
    return [{"x": torch.arange(float(length))[None, None]} for length in lengths]


def test_a_size_times_a_float(cli):
    def model(x):
        n = x.shape[2]
        sizes = [torch.sym_int(n * 0.7), torch.sym_int(n / 1.1), torch.sym_int(n * 0.7 + 0.5), torch.sym_int(n / 3)]
        return [torch.arange(size) for size in sizes], F.interpolate(x, scale_factor=0.7, mode="linear")

    cli.check(model, *ramps(LENGTHS), dynamic=DYNAMIC)


def test_a_size_that_is_rounded_twice(cli):
    def model(x):
        return torch.arange(torch.sym_int(x.shape[2] * (1 / x.shape[2]) + 4)), x + 1

    cli.check(model, *ramps([23, 49, 98, 50]), dynamic=DYNAMIC, strict=False)


def test_nearest_neighbours_at_ties(cli):
    def model(x):
        ways = [{"size": size} for size in (22, 46, 74)] + [{"scale_factor": by} for by in (0.7, 1.04, 2.05, 41.0)]
        return [F.interpolate(x, mode=mode, **way) for mode in ("nearest", "nearest-exact") for way in ways]

    cli.check(model, *ramps([26, 14, 4, 10, 6, 90]), dynamic=DYNAMIC, rtol=0, atol=0)
    cli.check(model, *ramps([14]), rtol=0, atol=0)


def test_small_pictures_that_keep_or_double_their_size(cli):
    def model(x):
        return [F.interpolate(x, scale_factor=(1.04, 2.05), mode=mode) for mode in ("nearest", "bilinear")]

    runs = [{"x": torch.randn(1, 1, *size)} for size in [(30, 25), (14, 10), (14, 70)]]
    cli.check(model, *runs, dynamic={"x": {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}})
