"""y = a * x + y through the Python SDK, from PTX. Run it with `python examples/saxpy.py`."""

import sys
from pathlib import Path

import numpy as np
import simgpu

n = 1 << 20
x = np.arange(n, dtype=np.float32)
y = np.ones(n, dtype=np.float32)

with simgpu.connect() as session:
    device = session.device()
    saxpy = device.load(Path(__file__).with_name("saxpy.ptx")).kernel("saxpy", "int, float, float*, float*")

    # 1 and 2. Allocate memory on the device and copy the input to it.
    device_x, device_y = device.upload(x), device.upload(y)

    # 3. Launch one thread for each element.
    saxpy.launch((n + 255) // 256, 256, n, 2.0, device_x, device_y)

    # 4. Copy the result back. The copy waits for the kernel.
    right = np.count_nonzero(device_y.numpy() == 2 * x + y)

print(f"SAXPY on {device.properties.name}: {right} of {n} results are right")
sys.exit(0 if right == n else 1)
