"""Real daemons, from the simgpud on the PATH."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
import simgpu

ROOT = Path(__file__).parents[3]
KERNELS = Path(__file__).with_name("kernels.cu")
SAXPY = ROOT / "examples/saxpy.ptx"


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SIMGPU_")]:
            patch.delenv(name)
        patch.setenv("SIMGPU_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@contextlib.contextmanager
def daemon(*options):
    """Gives the address of a daemon on loopback."""
    with subprocess.Popen(["simgpud", "--listen=127.0.0.1:0", *options], stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child.stdout.readline().split()[-1]
        finally:
            child.kill()


@pytest.fixture(scope="session")
def server(environment):
    with daemon("--device=k20x:2") as address:
        yield address


@pytest.fixture
def session(server):
    with contextlib.closing(simgpu.connect(server, devices="k20x:2")) as session:
        yield session


@pytest.fixture
def device(session):
    return session.device()


@pytest.fixture(scope="session")
def ptx():
    return simgpu.compile_cuda(KERNELS, names=["blas::scale<float>", "blas::scale<int>"])


@pytest.fixture
def module(device, ptx):
    return device.load(ptx)
