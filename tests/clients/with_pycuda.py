"""Runs a kernel that PyCUDA compiles from source, and some of its own."""

import numpy as np
import pycuda.autoinit
from pycuda import driver, gpuarray
from pycuda.compiler import SourceModule

module = SourceModule("""
__constant__ float scale;
__global__ void scaled(float *out, const float *in) { out[threadIdx.x] = scale * in[threadIdx.x]; }
""")
driver.memcpy_htod(module.get_global("scale")[0], np.array([3], np.float32))
values = np.arange(400, dtype=np.float32)
result = np.empty_like(values)
module.get_function("scaled")(driver.Out(result), driver.In(values), block=(values.size, 1, 1))
assert (result == 3 * values).all()
assert gpuarray.sum(2 * gpuarray.to_gpu(values)).get() == 2 * values.sum()
print(pycuda.autoinit.device.name())
