"""Lowers models through ExecuTorch, and runs them with its runtime."""

import copy

import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.schema import DelegateCall, KernelCall
from executorch.runtime import Runtime
from harness import difference
from latite.executorch import LatitePartitioner
from torch.utils._pytree import tree_leaves


class Calls(torch.nn.Module):
    """Calls `body` with the inputs, then with the buffers and submodules by name."""

    def __init__(self, body, **held):
        super().__init__()
        self.body, self.held = body, list(held)
        for name, member in held.items():
            (self.register_buffer if isinstance(member, torch.Tensor) else self.add_module)(name, member)

    def forward(self, *inputs):
        return self.body(*inputs, **{name: getattr(self, name) for name in self.held})


def export(module, inputs, dynamic=None):
    """`dynamic` has the dynamic axes of each input."""
    shapes = (tuple(dynamic),) if dynamic and isinstance(module, Calls) else dynamic
    with torch.no_grad():
        return torch.export.export(copy.deepcopy(module).eval(), copy.deepcopy(inputs), dynamic_shapes=shapes)


def to_pte(exported, *partitioners, **settings):
    partitioners = list(partitioners or [LatitePartitioner()])
    return to_edge_transform_and_lower(exported, partitioner=partitioners, **settings).to_executorch()


def calls_of(pte, method="forward"):
    """The backend of each delegate call, and the name of each operator, in order."""
    plan = next(plan for plan in pte.executorch_program.execution_plan if plan.name == method)
    calls = [step.instr_args for chain in plan.chains for step in chain.instructions]
    return [
        plan.delegates[call.delegate_index].id if isinstance(call, DelegateCall) else plan.operators[call.op_index].name
        for call in calls
        if isinstance(call, DelegateCall | KernelCall)
    ]


def load(pte):
    return Runtime.get().load_program(bytes(pte.buffer))


def assert_same(outputs, expected, rtol=1e-4, atol=1e-5):
    for got, want in zip(outputs, tree_leaves(expected), strict=True):
        assert not (fault := difference(torch.as_tensor(got), torch.as_tensor(want), rtol, atol)), fault


def compare(pte, module, *runs, **tolerances):
    """Requires each run, in order, to give the eager module's outputs."""
    program, module = load(pte), copy.deepcopy(module).eval()
    for inputs in runs:
        with torch.no_grad():
            expected = module(*copy.deepcopy(inputs))
        assert_same(program.load_method("forward").execute(inputs), expected, **tolerances)


def check_whole(module, *runs, dynamic=None, target="default", **tolerances):
    """Requires one delegate call, no other operator, and PyTorch's answers."""
    pte = to_pte(export(module, runs[0], dynamic), LatitePartitioner(strict=True, target=target))
    assert calls_of(pte) == ["LatiteBackend"]
    compare(pte, module, *runs, **tolerances)
    return pte
