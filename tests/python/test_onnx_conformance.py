"""ONNX's own node tests."""

import expected_failures
import onnx_conformance


def test_node_tests_pass_or_fail_as_listed():
    tests = onnx_conformance.evaluate()
    assert onnx_conformance.surprises(tests) == []
    assert set(expected_failures.read(onnx_conformance.EXPECTED)) <= {test.name for test in tests}
    assert sum(test.outcome == "vulkan" for test in tests) >= 1300
