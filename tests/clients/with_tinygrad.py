"""Multiplies matrices on the device that tinygrad picks by itself."""

from tinygrad import Device, Tensor

N = 24
a = [[float((i + 2 * j) % 5) for j in range(N)] for i in range(N)]
b = [[float((3 * i + j) % 7 - 3) for j in range(N)] for i in range(N)]
expected = [[max(0, sum(a[i][k] * b[k][j] for k in range(N))) for j in range(N)] for i in range(N)]
assert (Tensor(a) @ Tensor(b)).relu().tolist() == expected
print(Device.DEFAULT)
