"""The Python SDK. The argument is the size of a large buffer."""

import statistics
import sys
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import simgpu

PTX = ".version 6.0\n.target sm_30\n.address_size 64\n.visible .entry nothing() { ret; }"
SMALL = 4 << 10

device = simgpu.connect().device()
nothing = device.load(PTX).kernel("nothing")


def report(what: str, work: Callable[[], object], count: int = 1) -> None:
    """As timing.h does."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.1:
        times.append(timeit.timeit(work, number=1))
    print(f"{what}\t{statistics.median(times) / count}")


def launch(count: int) -> None:
    for _ in range(count):
        nothing.launch(1, 1)
    device.synchronize()


report("launch and wait", partial(launch, 1))
report("queued launch", partial(launch, 50_000), 50_000)
report("allocate and free", lambda: device.zeros(SMALL, np.uint8))
report("load a cached module", partial(device.load, PTX))
for size, nbytes in [("small", SMALL), ("large", int(sys.argv[1]))]:
    host, array = np.ones(nbytes, np.uint8), device.zeros(nbytes, np.uint8)
    report(f"{size} copy in", partial(array.set, host))
    report(f"{size} copy out", partial(array.numpy, out=host))
