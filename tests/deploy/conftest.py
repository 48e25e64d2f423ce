import os
import secrets

import pytest

from images import Images
from programs import ROOT, TOOLS, docker_answers, run


def pytest_addoption(parser):
    parser.addoption("--keep-images", action="store_true", help="leave the images, so that the next such run is quick")
    parser.addoption("--from-source", metavar="PROFILE", help="also compile a clone of HEAD, in a container")


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    for reason in sorted({report.longrepr[2] for report in skipped if "WARNING" in report.longrepr[2]}):
        terminalreporter.write_sep("!", reason.removeprefix("Skipped: "), red=True, bold=True)


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """The user's own settings must not reach Compose or the clients."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("SIMGPU", "COMPOSE_", "PROMETHEUS_"))]:
            if name != "SIMGPU_TOOLS":
                patch.delenv(name)
        patch.setenv("SIMGPU_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def name():
    """Starts the names of this run's containers, volumes and networks."""
    return f"simgpu-test-{secrets.token_hex(4)}"


@pytest.fixture(scope="session")
def base_images(request, name):
    if not docker_answers():
        pytest.skip("WARNING: NO DOCKER ENGINE ANSWERS, SO THE IMAGES, COMPOSE FILES AND .deb WERE NOT TESTED")
    run(ROOT / "scripts/setup", "debian")
    keep = request.config.getoption("--keep-images")
    images = Images("simgpu-test" if keep else name)
    images.import_base()
    yield images
    if not keep:
        images.remove()


@pytest.fixture(scope="session")
def images(base_images):
    base_images.build_all()
    return base_images


@pytest.fixture(scope="session")
def saxpy(tmp_path_factory):
    """As plain nvcc builds it, with the static runtime."""
    program = tmp_path_factory.mktemp("saxpy") / "saxpy"
    run(os.environ["NVCC"], "-O2", ROOT / "examples/saxpy.cu", "-o", program)
    return program


@pytest.fixture(scope="session")
def tool():
    """Finds one of the programs from conda-forge."""

    def find(program):
        path = TOOLS / "deploy/bin" / program
        if not path.exists():
            assert os.environ.get("CI") != "true", f"{path} is missing"
            pytest.skip(f"WARNING: {program} IS MISSING, SO WHAT IT CHECKS WAS NOT TESTED")
        return path

    return find
