"""Sharing a process with other libraries, and with its children."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiled_gpu as tg


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("call", ["tg.sum([1])", "tg.matmul([1], [1])", "tg.Engine()", "tg.pinned_empty(1)"])
def test_a_warning_names_the_callers_line(call):
    outcome = python(f"import tiled_gpu as tg\n{call}", CUDA_VISIBLE_DEVICES="")
    assert outcome.stderr.startswith("<string>:2: UserWarning") and "emulator" in outcome.stderr


def test_a_forked_child_is_told_what_to_do():
    code = "import os, tiled_gpu as tg\ntg.sum([1])\nif os.fork(): os.wait(); print(tg.sum([2]))\nelse: tg.sum([1])"
    outcome = python(code)
    assert outcome.stdout == "2\n" and "forked" in outcome.stderr and '"spawn"' in outcome.stderr


def test_a_driver_that_was_loaded_first_is_still_reached_through_the_forwarders(tmp_path):
    source = Path(__file__).parents[2] / "tests/suite/fake_driver.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1"], check=True)
    code = "import ctypes\nctypes.CDLL('libcuda.so.1', ctypes.RTLD_GLOBAL)\nimport tiled_gpu\ntiled_gpu.sum([1])"
    assert "CUDA error 12345" in python(code, LD_LIBRARY_PATH=str(tmp_path), FAKE_FAIL="0", FAKE_CODE="12345").stderr


def test_tensors_of_pytorch():
    torch = pytest.importorskip("torch")
    tensor = torch.arange(12.0, requires_grad=True).reshape(3, 4)
    out = torch.empty(4, 4, dtype=torch.bfloat16)
    assert tg.matmul(tensor.T, tensor.bfloat16(), out=out) is out
    assert torch.equal(out, (tensor.T @ tensor).bfloat16())


@pytest.fixture
def gpu():
    engine = tg.Engine()
    engine.sum([1])
    if engine.last_report["emulated"]:
        pytest.skip("there is no GPU")
    return engine


def test_a_tensor_that_pytorch_has_pinned_skips_the_ring(gpu):
    torch = pytest.importorskip("torch")
    tensor, out = torch.randn(3000, 5000).pin_memory(), torch.empty(4993, 2995).pin_memory()
    gpu.transpose(tensor[5:, 7:], out=out, device_memory="16MiB")
    assert torch.equal(out, tensor[5:, 7:].T) and gpu.last_report["peak_pinned_bytes"] == 0


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(("library", "where"), [("torch", ", device='cuda'"), ("cupy", "")])
def test_a_library_that_uses_the_gpu_too_is_not_harmed(gpu, library, where, is_first):
    pytest.importorskip(library)
    theirs = f"import {library}\nheld = {library}.ones(1000{where})"
    ours = "import tiled_gpu as tg\nassert tg.sum([1, 2], device='cuda:0') == 3"
    # The engine closes, and the other library's memory must outlive it.
    closing = "tg._engine._open.cache_clear()\nassert float((held + held).sum()) == 2000"
    outcome = python("\n".join([*([theirs, ours] if is_first else [ours, theirs]), ours, closing, ours]))
    assert outcome.returncode == 0, outcome.stderr
