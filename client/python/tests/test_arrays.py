import tracemalloc

import numpy as np
import pytest
import simgpu
from numpy.testing import assert_array_equal

RECORD = np.dtype([("id", "i4"), ("weight", "f8")], align=True)
CUBE = np.arange(60).reshape(3, 4, 5)


@pytest.mark.parametrize(
    "values",
    [
        *(CUBE.astype(dtype) for dtype in ["?", "i1", "u2", "f2", "f4", "c16", ">i4", "M8[s]", "S3", "U2", RECORD]),
        *(CUBE.T, CUBE[::-1, 1:, ::2], CUBE.ravel()[::3], np.broadcast_to(7, (2, 3)), np.asfortranarray(CUBE)),
        *(np.array(2.5), np.zeros((0, 3)), np.frombuffer(b"read-only", "u1")),
    ],
    ids=lambda values: f"{values.dtype}{values.shape}{values.strides}",
)
def test_an_array_comes_back_as_it_went(device, values):
    assert_array_equal(device.upload(values).numpy(), values.astype(values.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize("private", [False, True], ids=["messages", "shared memory"])
def test_a_large_array_is_not_copied_in_python(server, private):
    values = np.random.default_rng(1).integers(0, 2**31, 3_000_001, np.int32)
    out = np.empty_like(values)
    with simgpu.connect(None if private else server) as session:
        tracemalloc.start()
        assert session.device().upload(values).numpy(out=out) is out
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_array_equal(out, values)
    assert peak < values.nbytes / 10


def test_out_may_have_gaps_but_must_fit(device):
    array, out = device.upload(CUBE), np.zeros((5, 4, 3), CUBE.dtype)
    array.numpy(out=out.T)
    assert_array_equal(out.T, CUBE)
    for wrong in (out, np.zeros(CUBE.shape, "f8"), np.broadcast_to(0, CUBE.shape)):
        with pytest.raises(simgpu.InvalidValueError, match="must be a writable array"):
            array.numpy(out=wrong)


def test_views_share_memory(device):
    array, expected = device.upload(CUBE), CUBE.copy()
    array[-1][1:3].fill(-1)
    array.reshape(-1)[:2].set([8, 9])
    expected[-1, 1:3], expected[0, 0, :2] = -1, [8, 9]
    assert_array_equal(array, expected)
    assert_array_equal(array[1].view("u2").numpy(), expected[1].view("u2"), strict=True)
    assert array[2:1].shape == (0, 4, 5) and array[1].address - array.address == CUBE.strides[0]
    with pytest.raises(IndexError):
        array[3]
    for misuse in (lambda: array[::2], lambda: array[0, 1], lambda: array.reshape(7), lambda: array.view("c16")):
        with pytest.raises(ValueError):
            misuse()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("u1", 200), ("i2", -2), ("f4", 1.5), ("f8", 0.1), ("c16", 1j), ("S3", b"abc"), (RECORD, (1, 2))],
)
def test_fill_stays_within_its_view(device, dtype, value):
    array, expected = device.zeros(13, dtype), np.zeros(13, dtype)
    array[1:12].fill(value)
    expected[1:12] = value
    assert_array_equal(array.numpy(), expected, strict=True)


def test_set_converts_only_what_keeps_its_meaning(device):
    array = device.zeros(2, np.uint8)
    array.set([1, 255])
    for wrong in ([1, 256], [-1, 0], [0.5, 1], [1, 2, 3], 1, device.zeros(2, np.int8)):
        with pytest.raises(simgpu.InvalidValueError):
            array.set(wrong)
    assert array.numpy().tolist() == [1, 255]
    for values, dtype in [([1.5], "i4"), ([b"abc"], "S2")]:
        with pytest.raises(simgpu.InvalidValueError, match="lose their meaning"):
            device.upload(values, dtype)
    with pytest.raises(simgpu.InvalidValueError, match="point into this process"):
        device.upload([{}, None])
    with pytest.raises(simgpu.InvalidValueError, match="negative"):
        device.zeros((-1, -1), "f4")


def test_arrays_are_copied_between_devices_but_not_sessions(server, session):
    first, second = session.devices
    there = second.zeros(CUBE.shape, CUBE.dtype)
    there.set(first.upload(CUBE).copy())
    assert_array_equal(there, CUBE)
    with simgpu.connect(server) as other, pytest.raises(simgpu.InvalidValueError, match="another session"):
        there.set(other.device().upload(CUBE))


def test_memory_is_freed_by_with_and_by_collection(device):
    most = device.properties.total_memory_bytes // 3 * 2
    with device.zeros(most, "u1") as array:
        view = array[:1]
        assert device.memory_info().free_bytes < most
        for shape in (most, (2**40, 2**40)):
            with pytest.raises(MemoryError) as caught:
                device.zeros(shape, "u1")
            assert (caught.value.code, caught.value.name) == (2, "cudaErrorMemoryAllocation")
    with pytest.raises(simgpu.ClosedError, match="freed"):
        view.numpy()
    for _ in range(2):
        device.zeros(most, "u1")
