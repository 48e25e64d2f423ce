"""A tiled matrix product from CUDA source, timed with events. It needs the SDK's `nvrtc` extra."""

import numpy as np
import simgpu

N, TILE = 512, 16

SOURCE = """
__global__ void matmul(int n, const float *a, const float *b, float *c) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        tile_a[y][x] = a[row * n + start + x];
        tile_b[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += tile_a[y][k] * tile_b[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}
"""

a, b = np.random.default_rng(0).random((2, N, N), dtype=np.float32)

with simgpu.connect() as session:
    device = session.device()
    matmul = device.compile(SOURCE, options=[f"-DTILE={TILE}"]).kernel("matmul")
    c = device.zeros((N, N), np.float32)
    launch = (N // TILE, N // TILE), (TILE, TILE), N, device.upload(a), device.upload(b), c

    # The first launch compiles the kernel for this machine, so time the second.
    matmul.launch(*launch)
    with device.default_stream.timer() as timer:
        matmul.launch(*launch)

    np.testing.assert_allclose(c.numpy(), a @ b, rtol=1e-4)
    print(f"The {N} x {N} product took {timer.milliseconds:.1f} ms, and matches NumPy's")
