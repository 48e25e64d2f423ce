"""`make package`, and `make install` from a clone."""

import json
import sys

import pytest

from images import STAND_INS, Images
from programs import ROOT, SAXPY_IS_RIGHT, attempt, docker, eventually, make, run

INSTALL = "apt-get install -y --no-install-recommends"
LISTENING = "systemctl is-active simgpud && bash -c '</dev/tcp/127.0.0.1/50051'"
# Gives systemd the container's own part of the control groups, which Docker mounts read-only.
BOOT = "umount -R /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec /usr/lib/systemd/systemd"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    make("package", f"PACKAGES={folder}")
    return folder


def test_the_wheel_runs_saxpy_in_a_new_virtual_environment(packages, tmp_path):
    (wheel,) = packages.glob("*.whl")
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin/python", "-I", "-m", "pip", "install", wheel)
    assert run(tmp_path / "bin/python", "-I", ROOT / "examples/saxpy.py") == SAXPY_IS_RIGHT
    (notices,) = tmp_path.glob("lib/*/site-packages/simgpu/NOTICES")
    assert "pyo3" in notices.read_text("utf-8")


@pytest.fixture(scope="module")
def debian(base_images, packages, saxpy, name):
    """Runs commands in a clean Debian, where the package is installed. Its main process waits to become systemd."""
    (deb,) = packages.glob("*.deb")
    options = ["--cap-add=SYS_ADMIN", "--security-opt=apparmor=unconfined", "--cgroupns=private", "--tmpfs=/run"]
    start = ["sh", "-c", f"mkfifo /boot/now && cat /boot/now && {BOOT}"]
    container = docker(
        "run", "--detach", f"--name={name}-deb", "--env=container=docker", *options, base_images["base"], *start
    )
    try:
        docker("cp", deb, f"{container}:/simgpu.deb")
        docker("cp", ROOT / "examples", f"{container}:/examples")
        docker("cp", saxpy, f"{container}:/saxpy")
        docker("exec", container, "sh", "-c", f"chmod 755 /saxpy && apt-get update && {INSTALL} /simgpu.deb")
        yield lambda script, user="root", how=run: how(
            "docker", "exec", f"--user={user}", container, "sh", "-ec", script
        )
    finally:
        docker("rm", "--force", container)


def test_the_deb_installs_in_a_clean_debian_and_runs_saxpy(debian):
    assert debian("HOME=/tmp simgpu run /saxpy", "nobody") == SAXPY_IS_RIGHT


def test_its_service_runs_saxpy_under_systemd_until_it_is_purged(debian):
    def wait_for_service():
        eventually(lambda: debian(LISTENING, how=attempt).returncode == 0, "the service")

    debian(f"{INSTALL} systemd && echo >/boot/now")
    wait_for_service()
    debian(
        "systemd-analyze verify simgpud.service && systemd-analyze security --offline=true --threshold=15 simgpud.service"
    )
    through_service = "simgpu run --server=127.0.0.1:50051 /saxpy"
    assert debian(through_service, "nobody") == SAXPY_IS_RIGHT
    assert json.loads(debian("simgpu smi --json", "nobody"))["tenant"] == "uid:65534"
    assert debian("ls /var/cache/simgpu/*")
    debian("simgpu job submit --wait /examples/job/saxpy.toml && test -s /var/lib/simgpu/jobs.sqlite")

    token = debian("simgpud --config /etc/simgpu/simgpud.toml token create ci")
    assert "needs a token" in debian(through_service, "nobody", attempt).stderr

    # An upgrade restarts the service, and keeps its settings and its data.
    process = "systemctl show --property=MainPID --value simgpud"
    before = debian(process)
    debian("sed -i s/k20x:2/gtx480/ /etc/simgpu/simgpud.toml && dpkg --install /simgpu.deb")
    wait_for_service()
    assert debian(process) != before
    assert "GTX 480: 1048576 of" in debian(f"SIMGPU_TOKEN={token} {through_service}", "nobody")

    debian("dpkg --purge simgpu")
    assert debian(process) == "0" and not debian("find /etc /usr /var/cache /var/lib -name 'simgpu*'")


def test_a_clone_builds_from_source_in_the_dockerfile_and_by_make_install(request, name, saxpy, tmp_path):
    profile = request.config.getoption("--from-source")
    if not profile:
        pytest.skip("compiling all of simgpu again is left to `make test-from-source`")
    base, images = request.getfixturevalue("base_images"), Images(f"{name}-source")
    run("git", "clone", f"file://{ROOT}", tmp_path)
    docker("tag", base["base"], images["base"])
    try:
        images.build("rust", STAND_INS / "rust.Dockerfile", STAND_INS, f"--build-arg=BASE_IMAGE={images['base']}")
        for target in ["compile", "server"]:
            images.build_ours(target, f"--build-arg=PROFILE={profile}", root=tmp_path, timeout=7200)
        mount = f"--volume={saxpy}:/saxpy:ro"
        assert docker("run", "--rm", mount, images["server"], "simgpu", "run", "/saxpy") == SAXPY_IS_RIGHT
        print(docker("images", images["server"]))

        # The stage's image is a clean Debian with Rust, and the clone, in which cargo has nothing left to do.
        script = f"make install PROFILE={profile} >&2 && cp examples/saxpy.cu / && cd / && mv src gone && simgpu run saxpy.cu"
        assert docker("run", "--rm", images["compile"], "sh", "-c", script) == SAXPY_IS_RIGHT
    finally:
        attempt("docker", "rmi", *(images[tag] for tag in ["server", "compile", "rust", "base"]))
