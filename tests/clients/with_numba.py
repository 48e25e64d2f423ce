"""Sums by blocks in shared memory, with Numba's built-in target or with numba-cuda, whichever is installed."""

import numpy as np
from numba import cuda, float32

THREADS = 128


@cuda.jit
def sum_of_squares(values, total):
    partial = cuda.shared.array(THREADS, float32)
    index, lane = cuda.grid(1), cuda.threadIdx.x
    partial[lane] = values[index] ** 2 if index < values.size else 0
    step = THREADS // 2
    while step:
        cuda.syncthreads()
        if lane < step:
            partial[lane] += partial[lane + step]
        step //= 2
    if lane == 0:
        cuda.atomic.add(total, 0, partial[0])


values = (np.arange(50_000) % 7).astype(np.float32)
stream = cuda.stream()
total = cuda.to_device(np.zeros(1, np.float32), stream)
sum_of_squares[-(-values.size // THREADS), THREADS, stream](cuda.to_device(values, stream), total)
stream.synchronize()
assert total.copy_to_host()[0] == (values**2).sum()
print(cuda.implementation)
