import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import simgpu


@pytest.fixture
def stop(device, module):
    """Starts a kernel on the default stream, and gives the function that ends it."""
    flag, beside = device.zeros((), "i4"), device.create_stream(non_blocking=True)
    module.kernel("spin").launch(1, 1, flag)

    def stop():
        with beside:
            flag.set(1, stream=beside)

    return stop


def test_streams_wait_for_events(device, module, stop):
    x, stream = device.zeros(1, "i4"), device.create_stream(non_blocking=True, priority=-1)
    with device.default_stream.timer() as timer:
        x.set([7], stream=device.default_stream)
    filled = device.default_stream.record()
    stream.wait_for(filled)
    module.kernel("blas::scale<int>").launch(1, 1, x, 3, stream=stream)
    scaled = stream.record()
    assert not (filled.is_done() or stream.is_done())
    stop()
    assert scaled.milliseconds_since(filled) > 0 and timer.milliseconds >= 0
    assert stream.is_done() and x.numpy(stream=stream) == [21]


def test_a_stream_serves_its_own_device(session, module):
    with pytest.raises(simgpu.InvalidValueError, match="another device"):
        module.kernel("greet").launch(1, 1, 0, stream=session.device(1).create_stream())


def test_other_threads_run_during_a_wait(device, stop):
    threading.Timer(0.1, stop).start()
    device.synchronize()
    assert device.default_stream.is_done()


def test_ctrl_c_interrupts_a_wait_and_spares_the_session(device, stop):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        device.synchronize()
    signal.signal(signal.SIGINT, before)
    assert not device.default_stream.is_done()
    device.reset()
    assert device.upload([1, 2]).numpy().tolist() == [1, 2]


def test_closing_ends_another_threads_wait(session, device, stop):
    threading.Timer(0.1, session.close).start()
    with pytest.raises(simgpu.ClosedError):
        device.synchronize()


def test_threads_share_a_session(device, module):
    scale = module.kernel("blas::scale<int>")

    def work(by):
        with device.create_stream() as stream:
            x = device.upload([1], "i4", stream=stream)
            for _ in range(5):
                scale.launch(1, 1, x, by, stream=stream)
            return x.numpy(stream=stream).item()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(16))) == [by**5 for by in range(16)]
