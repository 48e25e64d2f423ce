"""Small work whose results are checked, for sessions and jobs."""

import numpy as np
import simgpu

SOURCE = """
extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

extern "C" __global__ void linger(int milliseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        __nanosleep(1000000);
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < milliseconds * 1000000ull);
}
"""
PTX = simgpu.compile_cuda(SOURCE)
X = np.arange(256, dtype=np.float32)


def check_session(session):
    device = session.device()
    y = device.upload(np.ones_like(X))
    device.load(PTX).kernel("saxpy").launch(1, X.size, X.size, 2.0, device.upload(X), y)
    assert np.array_equal(y.numpy(), 2 * X + 1)


def submit(client, a, milliseconds=0):
    spec = simgpu.JobSpec(PTX)
    spec.launch("linger", 1, 1, milliseconds)
    spec.launch("saxpy", 1, X.size, X.size, float(a), spec.input("x", X), spec.input("y", np.ones_like(X), output=True))
    return client.submit(spec)


def check_job(job, a):
    job.wait(timeout=600)
    assert np.array_equal(job.output("y"), a * X + 1)
