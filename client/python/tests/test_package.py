import importlib.metadata
import re
import subprocess
import sys

import pytest
import simgpu
from conftest import ROOT

GUIDE = (ROOT / "docs/python-sdk.md").read_text()


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def test_pip_installed_a_typed_wheel_for_the_stable_abi():
    wheel = importlib.metadata.distribution("simgpu")
    assert simgpu.__file__.startswith(sys.prefix) and simgpu.__version__ == wheel.version
    assert "Tag: cp311-abi3-" in wheel.read_text("WHEEL")
    assert {"simgpu/py.typed", "simgpu/_native.pyi", "simgpu/_native.abi3.so"} <= set(map(str, wheel.files))


def test_the_stub_matches_the_extension(tmp_path):
    assert python("-m", "mypy.stubtest", "simgpu._native", cwd=tmp_path).startswith("Success")


def test_the_guide_prints_what_it_says(server, monkeypatch, capsys):
    """Its examples are one program. A comment after a `print` is the line that it gives."""
    monkeypatch.setenv("SIMGPU_SERVER", server)
    monkeypatch.chdir(ROOT)
    names, blocks = {}, re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    assert len(blocks) >= 5
    for block in blocks:
        exec(block, names)  # noqa: S102
        assert capsys.readouterr().out.splitlines() == re.findall(r"# prints: (.*)", block)


@pytest.mark.parametrize(("example", "expected"), [("saxpy.py", "1048576 of 1048576"), ("matmul.py", "matches NumPy")])
def test_the_examples_need_no_server(example, expected):
    assert expected in python(ROOT / "examples" / example)
