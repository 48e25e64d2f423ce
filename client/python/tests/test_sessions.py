import gc
import os
import subprocess
import sys
import textwrap

import pytest
import simgpu
from conftest import SAXPY


@pytest.fixture
def temp(monkeypatch, tmp_path_factory):
    """Where a private daemon has its socket, for as long as it runs."""
    folder = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_a_private_daemon_lasts_as_long_as_its_session(temp):
    with simgpu.connect(devices="gtx480, k20x:2") as session:
        assert [device.properties.card for device in session.devices] == ["gtx480", "k20x", "k20x"]
        assert session.device(-1) == session.devices[2] and session.device().properties.max_block == (1024, 1024, 64)
        array = session.device().zeros(1, "f4")
        assert os.listdir(temp)
    assert not os.listdir(temp)
    with pytest.raises(simgpu.ClosedError):
        array.numpy()

    array = simgpu.connect().device().upload([5])
    gc.collect()
    assert array.numpy() == [5]
    del array
    assert not os.listdir(temp)


def test_a_fork_neither_uses_nor_ends_nor_holds_up_the_session(temp):
    program = """
        import os, sys, simgpu
        array = simgpu.connect().device().upload([5])
        if os.fork() == 0:
            try:
                array.numpy()
            except simgpu.Error as error:
                sys.exit(str(error))
        os.wait()
        print(array.numpy(), flush=True)
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.close(writer)
            os.read(reader, 1)  # until the parent has exited
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert done.stdout == "[5]\n" and "was forked" in done.stderr and not os.listdir(temp)


def test_what_cannot_be_had_is_explained(monkeypatch, temp, session):
    with pytest.raises(simgpu.UnavailableError, match=r"did you mean.*k20x"):
        simgpu.connect(devices="k20y")
    with pytest.raises(simgpu.UnavailableError, match="cannot reach"):
        simgpu.connect(f"unix:{temp}/none")
    with pytest.raises(simgpu.InvalidValueError, match="needs a server"):
        simgpu.connect(pool="teaching")
    with pytest.raises(simgpu.NotFoundError, match="no device 2"):
        session.device(2)
    monkeypatch.setenv("PATH", str(temp))
    with pytest.raises(simgpu.UnavailableError, match=r"make install.*SIMGPU_SERVER"):
        simgpu.connect()


def test_the_end_of_a_with_block_shows_output_and_faults(server, ptx, capsys):
    with pytest.raises(simgpu.DeviceFault), simgpu.connect(server) as session:
        module = session.device().load(ptx)
        greet, overrun = module.kernel("greet"), module.kernel("overrun")
        greet.launch(1, 1, 1)
        overrun.launch(1, 1, None)
    assert capsys.readouterr().out == "grüße from 0\n"


def test_a_profile_counts_what_ran_since_the_last(server, session):
    with simgpu.connect(server, devices="k20x", profile=True) as profiled:
        device = profiled.device()
        x = device.upload([1] * 1000, "f4")
        device.load(SAXPY).kernel("saxpy").launch(4, 256, 1000, 2, x, x)
        (kernel,) = profiled.profile()[0]["kernels"]
        assert (kernel["name"], kernel["events"]["flop_count_sp"]) == ("saxpy", 2000)
        assert kernel["metrics"]["gld_efficiency"] == 100
        assert profiled.profile()[0]["kernels"] == []
    with pytest.raises(simgpu.InvalidValueError, match="not opened for profiling"):
        session.profile()


def test_a_checked_session_tells_of_each_site_once(server, session):
    with simgpu.connect(server, check=True) as checked:
        device = checked.device()
        x = device.zeros(1000, "f4")
        device.load(SAXPY).kernel("saxpy").launch(4, 256, 1000, 2, x, x)
        assert checked.findings() == []
        body = "__shared__ float s[64]; int t = threadIdx.x; s[t] = t; x[t] = s[63 - t];"
        flip = device.compile("__global__ void flip(float *x) {" + body + "}").kernel("flip")
        for _ in range(2):
            flip.launch(1, 64, x)
        (race,) = checked.findings()
        assert (race.kind, race.kernel, race.note, race.address) == ("race", "flip", False, 128)
        assert [(site.action, site.thread) for site in race.sites] == [("read", (31, 0, 0)), ("write", (32, 0, 0))]
    with pytest.raises(simgpu.InvalidValueError, match="not opened for checking"):
        session.findings()
