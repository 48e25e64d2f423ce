import numpy as np
import pytest
import simgpu
from conftest import SAXPY
from numpy.testing import assert_array_equal


@pytest.fixture
def client(server):
    with simgpu.Client(server) as client:
        yield client


def test_another_client_fetches_a_large_output_with_its_shape(server, client):
    x = np.arange(3_000_000, dtype=">f4").reshape(1000, 3000).T
    spec = simgpu.JobSpec(SAXPY, label="large")
    y = spec.output("y", x.shape, "f4")
    spec.launch("saxpy", x.size // 250, 250, x.size, 2, spec.input("x", x), y)
    job = client.submit(spec, idempotency_key="large")
    assert client.submit(spec, idempotency_key="large").id == job.id

    assert_array_equal(simgpu.Client(server).job(job.id).output("y"), 2 * x, strict=True)
    assert [status.label for status in client.jobs(state="succeeded", limit=1)] == ["large"]
    with pytest.raises(simgpu.NotFoundError, match=r"no output 'x'; it has \['y'\]"):
        job.output("x")
    job.delete()
    with pytest.raises(simgpu.NotFoundError):
        job.status()


def test_a_job_takes_numbers_structs_variables_and_offsets(client, ptx):
    point = np.dtype([("id", "i4"), ("weight", "f8")], align=True)
    spec = simgpu.JobSpec(ptx, card="k20x")
    spec.variable("weights", np.array([4, 5, 6], "f4"))
    weighed = spec.input("weighed", np.ones(4, "f4"), output=True)
    spec.launch("weigh", 1, 3, weighed + 1)
    spec.launch("plain", 1, 1, -1, np.float32(0.5), 2**40, spec.output("numbers", 3, "f8"))
    spec.launch("point", 1, 1, np.int8(0), np.array((7, 0.5), point), spec.output("point", (), point))
    spec.launch("is_null", 1, 1, None, spec.scratch("unseen", 1, "i4"))
    spec.launch("greet", 1, 1, 1)
    for misuse in (np.ones(4, "f4"), weighed + -1, 2**64, "1"):
        with pytest.raises(simgpu.ArgumentError, match="argument 0 of weigh"):
            spec.launch("weigh", 1, 3, misuse)

    job = client.submit(spec)
    result = job.wait()
    assert (result.printed, result.outputs, len(result.launch_milliseconds)) == (
        "grüße from 0\n",
        ("weighed", "numbers", "point"),
        5,
    )
    assert job.output("weighed").tolist() == [1, 4, 5, 6] and job.output("numbers").tolist() == [-1, 0.5, 2**40]
    assert job.output("point", point).item() == (7, 0.5)
    assert [status.state for status in job.watch()] == ["succeeded"]


@pytest.mark.parametrize(
    ("kernel", "argument", "kind"), [("overrun", None, simgpu.DeviceFault), ("greet", 1.0, simgpu.InvalidValueError)]
)
def test_a_failed_job_raises_its_error(client, ptx, kernel, argument, kind):
    spec = simgpu.JobSpec(ptx)
    spec.launch(kernel, 1, 1, argument)
    job = client.submit(spec)
    with pytest.raises(kind, match=kernel):
        job.wait()
    assert job.status().state == "failed" and isinstance(job.status().error, kind)


def test_an_endless_job_outlasts_a_wait_and_is_cancelled(client, ptx):
    spec = simgpu.JobSpec(ptx)
    spec.launch("spin", 1, 1, spec.scratch("stop", 1, "i4"))
    job = client.submit(spec)
    changes = job.watch()
    assert any(status.state == "running" for status in changes)
    with pytest.raises(TimeoutError):
        job.wait(timeout=0.1)
    assert job.result() is None and job.cancel().state == "cancelled"
    assert [status.state for status in changes][-1] == "cancelled"
