"""Multiplies matrices on the device that tinygrad picks by itself."""

from tinygrad import Device, Tensor, TinyJit

N = 24
a = [[float((i + 2 * j) % 5) for j in range(N)] for i in range(N)]
b = [[float((3 * i + j) % 7 - 3) for j in range(N)] for i in range(N)]
expected = [[max(0, sum(a[i][k] * b[k][j] for k in range(N))) for j in range(N)] for i in range(N)]
assert (Tensor(a) @ Tensor(b)).relu().tolist() == expected


@TinyJit
def spread(x):
    return (x - x.min().realize()).sum().realize()


# From the third call on, its kernels run as a CUDA graph.
for step in range(1, 6):
    assert spread(Tensor([float(step * i + 1) for i in range(8)]).realize()).item() == 28 * step
print(Device.DEFAULT)
