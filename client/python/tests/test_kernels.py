import ctypes
import os
import pickle
import subprocess

import numpy as np
import pytest
import simgpu
from conftest import KERNELS, ROOT, SAXPY

NUMBERS = [True, -128, 65535, -(2**31), 2**32 - 1, -(2**40), 1.5, 0.1, -2.0]
POINT = np.dtype([("id", "i4"), ("weight", "f8")], align=True)


def saxpy(module, *scalars):
    y = module.device.upload([1, 1], "f4")
    module.kernel("saxpy").launch(1, 2, *(scalars or (2, 3)), module.device.upload([1, 2], "f4"), y)
    return y.numpy().tolist()


def test_code_comes_as_text_a_file_or_a_fat_binary(device, tmp_path):
    fatbin = tmp_path / "saxpy.fatbin"
    subprocess.run([os.environ.get("NVCC", "nvcc"), "-fatbin", ROOT / "examples/saxpy.cu", "-o", fatbin], check=True)
    for image in (SAXPY.read_text(), SAXPY, fatbin, fatbin.read_bytes()):
        assert saxpy(device.load(image)) == [4, 7]
    with pytest.raises(simgpu.InvalidValueError, match=r"pathlib\.Path"):
        device.load(str(SAXPY))


def test_modules_are_linked(device):
    sources = "__device__ int f(); __global__ void k(int *p) { *p = f(); }", "__device__ int f() { return 7; }"
    out = device.zeros((), "i4")
    device.load(*(simgpu.compile_cuda(source, options=["-rdc=true"]) for source in sources)).kernel("k").launch(
        1, 1, out
    )
    assert out.numpy() == 7


def test_the_compilers_log_is_in_the_exception(device):
    with pytest.raises(simgpu.CompileError) as caught:
        device.compile("__global__ void k() {\n  missing = 1;\n}")
    assert '<string>(2): error: identifier "missing" is undefined' in caught.value.log
    with pytest.raises(simgpu.CompileError, match="--no-such"):
        device.compile("", options=["--no-such"])
    with pytest.warns(simgpu.CompileWarning, match="unused"):
        device.compile("__global__ void k() { int unused; }")
    with pytest.raises(simgpu.CompileError, match="%nowhere") as caught:
        device.load(SAXPY.read_text().replace("%r3, %ctaid.x", "%nowhere, 0"))
    assert caught.value.name == "cudaErrorInvalidPtx"


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_source_file_may_come_from_any_editor_and_include_others(device, tmp_path, newline):
    (tmp_path / "value.h").write_text("#define VALUE (40 + EXTRA)\n")
    source = '// größe\n#include "value.h"\n#include <cuda/std/cstdint>\n__global__ void k(int *p) {\n\t*p = VALUE;\n}'
    (tmp_path / "k.cu").write_text(source, encoding="utf-8-sig", newline=newline)
    out = device.zeros(1, "i4")
    device.compile(tmp_path / "k.cu", options=["-DEXTRA=2"]).kernel("k").launch(1, 1, out)
    assert out.numpy() == [42]


def test_kernels_are_found_by_plain_name(device, module):
    assert {"weigh", "plain", "blas::scale<float>"} <= set(module.kernels)
    x = device.upload([1, 2], "i4")
    module.kernel("blas::scale<int>").launch(1, 2, x, 3)
    assert x.numpy().tolist() == [3, 6]
    with pytest.raises(simgpu.NotFoundError, match=r"more than one.*blas::scale<int>"):
        module.kernel("scale")
    with pytest.raises(LookupError, match="no kernel"):
        module.kernel("daxpy")
    named = device.compile("template <int N> __global__ void k() {}", names=["k<2 + 2>"])
    assert named.kernel("k<2 + 2>").name == "k<4>"


def test_numbers_are_converted_to_the_declared_types(device, module):
    out = device.zeros(9, "f8")
    for numbers in (NUMBERS, [np.asarray(number)[()] for number in NUMBERS]):
        out.fill(0)
        module.kernel("numbers").launch(1, 1, *numbers, out)
        assert out.numpy().tolist() == NUMBERS
    module.kernel("plain").launch(1, 1, -1, 2, -3, out)
    assert out[:3].numpy().tolist() == [-1, 2, -3]


def test_what_would_be_misread_is_refused(device, module):
    out, kernel = device.zeros(9, "f8"), module.kernel("numbers")
    for index, value, why in [
        (0, 2, "from 0 to 1, not 2"),
        (1, 128, "from -128 to 127"),
        (3, 1.0, r"argument 3 \(int\) of numbers must be an integer .* not 1.0"),
        (3, np.float32(1), "an integer"),
        (3, 2**31, "an integer"),
        (4, -1, "from 0 to 4294967295"),
        (5, out, "an integer"),
        (6, 1e39, "range of float32"),
        (7, "1", "a real number, not a str"),
        (7, 1j, "a real number"),
        (9, 4096, "a device array"),
        (9, np.zeros(9), "on the host"),
        (9, out.view("i8"), "an array of float64, not an array of int64"),
    ]:
        arguments = [*NUMBERS, out]
        arguments[index] = value
        with pytest.raises(simgpu.ArgumentError, match=why):
            kernel.launch(1, 1, *arguments)
    with pytest.raises(TypeError, match="takes 10 arguments, not 9"):
        kernel.launch(1, 1, *NUMBERS)
    for arguments in [(1.0, 2, 3, out), (2**32, 2, 3, out), (1, out, 3, out), (1, 2, 3.0, out), (1, 2, 3, np.zeros(3))]:
        with pytest.raises(simgpu.ArgumentError):
            module.kernel("plain").launch(1, 1, *arguments)


def test_a_signature_stands_in_for_a_mangled_name(device, module):
    kernel = module.kernel("plain", "int, float, long, double *__restrict__")
    with pytest.raises(simgpu.ArgumentError, match="an array of float64"):
        kernel.launch(1, 1, 1, 2, 3, device.zeros(6, "f4"))
    for wrong in ("int, float, long", "float, float, long, double*", "int, float, int, double*"):
        with pytest.raises(simgpu.ArgumentError, match="are not"):
            module.kernel("plain", wrong)


def test_bare_bits_take_only_numpy_scalars(device):
    module = device.load(SAXPY.read_text().replace(".param .u32", ".param .b32").replace(".param .f32", ".param .b32"))
    assert saxpy(module, np.int32(2), np.float32(3)) == [4, 7]
    for scalars in [(np.int32(2), 3), (np.int32(2), 3.0), (np.int32(2), np.float64(3))]:
        with pytest.raises(simgpu.ArgumentError, match="a NumPy scalar of 4 bytes"):
            saxpy(module, *scalars)


def test_structs_and_null_pointers(device, module):
    class Point(ctypes.Structure):
        _fields_ = [("id", ctypes.c_int), ("weight", ctypes.c_double)]

    out = device.zeros((), POINT)
    for number, point in enumerate([np.array((0, 0.5), POINT), Point(1, 0.5), bytes(Point(2, 0.5))]):
        module.kernel("point").launch(1, 1, 0, point, out)
        assert out.numpy().item() == (number, 0.5)
    with pytest.raises(simgpu.ArgumentError, match="a struct of 16 bytes"):
        module.kernel("point").launch(1, 1, 0, np.array((1, 0.5), "i4,f8"), out)

    answer = device.zeros((), "i4")
    for pointer, expected in [(None, 1), (device.zeros((2, 4), "f4"), 0)]:
        module.kernel("is_null").launch(1, 1, pointer, answer)
        assert answer.numpy() == expected


def test_a_launch_has_its_shape_and_keeps_to_the_card(device, module):
    out, place = device.zeros((2, 3), "u4"), module.kernel("place")
    place.launch((2, 3), [4, np.int64(5), 6], out, shared_bytes=24)
    assert out.numpy().tolist() == [[2, 3, 1], [4, 5, 6]]
    for grid, block in [(1.0, 1), (-1, 1), (0, 1), ((1, 1, 1, 1), 1), (1, (64, 32))]:
        with pytest.raises(simgpu.InvalidValueError):
            place.launch(grid, block, out)
    with pytest.raises(simgpu.InvalidValueError, match="cooperative"):
        place.launch(10_000, 1, out, cooperative=True)


def test_variables_are_arrays_that_outlive_their_module(device, ptx):
    module = device.load(ptx)
    weights, launches, out = module.variable("weights", "f4"), module.variable("launches", "u4"), device.zeros(3, "f4")
    assert "tally::launches" in module.variables
    weights[1].set(5)
    module.kernel("weigh").launch(1, 3, out)
    with pytest.raises(simgpu.InvalidValueError):
        module.variable("weights", "f8")
    weights.free()
    del module
    assert (out.numpy().tolist(), launches.numpy().tolist()) == ([1, 5, 3], [1])


def test_printf_goes_to_sys_stdout(device, module, capsys):
    module.kernel("greet").launch(1, 2, 1)
    device.synchronize()
    assert capsys.readouterr().out == "grüße from 0\ngrüße from 1\n"
    device.set_limit("printf", 4096)
    assert device.limit("printf") == 4096
    module.kernel("greet").launch(1, 1, 1000)
    with pytest.warns(RuntimeWarning, match="bytes of device output were lost"):
        device.synchronize()


def test_a_fault_carries_its_report_and_lasts_until_a_reset(device, module):
    out = device.zeros(63, "i4")
    module.kernel("overrun").launch(2, 32, out)
    with pytest.raises(simgpu.DeviceFault) as caught:
        out.numpy()
    fault = pickle.loads(pickle.dumps(caught.value))
    assert (fault.code, fault.name, fault.sticky) == (700, "cudaErrorIllegalAddress", True)
    assert "out-of-bounds write of 4 bytes" in fault.report
    assert (fault.site.kernel, fault.site.block, fault.site.thread) == ("overrun", (1, 0, 0), (31, 0, 0))
    assert fault.site.file.endswith("kernels.cu")
    assert KERNELS.read_text().splitlines()[fault.site.line - 1].endswith("the faulting line")

    with pytest.raises(simgpu.DeviceFault):
        device.zeros(1, "i4")
    device.reset()
    with pytest.raises(simgpu.ClosedError):
        out.numpy()
    assert saxpy(device.load(SAXPY)) == [4, 7]
