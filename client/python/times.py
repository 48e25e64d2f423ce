"""Times launches and copies through Python, beside the Rust SDK's `times` example, whose path is the argument."""

import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import simgpu

ROUNDS = 7

rust = dict(line.split(": ") for line in subprocess.check_output(sys.argv[1], text=True).splitlines())
device = simgpu.connect().device()
saxpy = device.load(Path(__file__).parents[2] / "examples/saxpy.ptx").kernel("saxpy", "int, float, float*, float*")
stream, x = device.default_stream, device.zeros(32, np.float32)


def time(name: str, times: int, step: Callable[[], object]) -> None:
    def steps() -> None:
        for _ in range(times):
            step()
        stream.synchronize()

    least, peer = min(timeit.repeat(steps, number=1, repeat=ROUNDS)) * 1e6 / times, float(rust[name])
    print(f"{name:18} Rust {peer:9.1f} µs   Python {least:9.1f} µs   ratio {least / peer:.2f}")


def launch_and_wait() -> None:
    launch()
    stream.synchronize()


launch = partial(saxpy.launch, 1, 32, 32, 2.0, x, x)
time("Launch in a chain", 1000, launch)
time("Launch and wait", 200, launch_and_wait)
for size, nbytes, times in [("4 KiB", 4 << 10, 200), ("64 MiB", 64 << 20, 1)]:
    host, array = np.ones(nbytes, np.uint8), device.zeros(nbytes, np.uint8)
    time(f"Write {size}", times, partial(array.set, host))
    time(f"Read {size}", times, partial(array.numpy, out=host))
