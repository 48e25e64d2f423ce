"""deploy/compose.yaml: one server."""

import pytest
import simgpu

import workload
from programs import ROOT, SAXPY_IS_RIGHT, Project, attempt, docker, run

FILE = ROOT / "deploy/compose.yaml"


@pytest.fixture(scope="module")
def compose(images, name):
    with Project(f"{name}-one", FILE, images.variables() | {"SIMGPU_PUBLISH": "127.0.0.1:"}) as compose:
        compose("up", "--detach", "--build")
        compose.wait_until_healthy("server")
        yield compose


@pytest.fixture(scope="module")
def token(compose):
    return compose.execute("server", "simgpud", "token", "create", "ci")


@pytest.fixture
def ca(compose, tmp_path):
    (tmp_path / "ca.crt").write_text(compose.execute("server", "cat", "ca/ca.crt"))
    return tmp_path / "ca.crt"


def address(compose):
    return f"https://{compose.published('server', 50051)}"


def test_a_program_built_by_nvcc_runs_through_it_only_with_a_token(compose, token, ca, saxpy):
    command = ["simgpu", "run", f"--server={address(compose)}", f"--ca={ca}", saxpy]
    assert run(*command, env={"SIMGPU_TOKEN": token}) == SAXPY_IS_RIGHT
    refused = attempt(*command)
    assert refused.returncode != 0 and "needs a token" in refused.stderr


def test_the_client_service_runs_a_cu_file_on_it(compose, token):
    mount = f"--volume={ROOT}/examples:/work:ro"
    assert compose("run", "--rm", "-T", mount, "client", "run", "saxpy.cu", SIMGPU_TOKEN=token) == SAXPY_IS_RIGHT


def test_the_engine_is_sandboxed_in_a_container_with_no_capability(compose, token, ca):
    def status(process):
        text = docker(
            "exec",
            compose.container("server"),
            "sh",
            "-c",
            f"cat $(grep -lx {process} /proc/*/comm | sed s/comm/status/)",
        )
        return dict(line.split(":\t", 1) for line in text.splitlines())

    with simgpu.connect(address(compose), token=token, ca=ca) as session:
        workload.check_session(session)
        daemon, engine = status("simgpud"), status("simgpu-engine")
    assert int(daemon["CapBnd"], 16) == 0 and daemon["Uid"].split()[0] == "10001"
    assert int(engine["Seccomp_filters"]) == int(daemon["Seccomp_filters"]) + 2


def test_jobs_tokens_and_the_certificate_outlast_the_container(compose, token, ca):
    with simgpu.Client(address(compose), token=token, ca=ca) as client:
        job = workload.submit(client, 3)
        job.wait()
    compose("down")
    compose("up", "--detach")
    compose.wait_until_healthy("server")
    with simgpu.Client(address(compose), token=token, ca=ca) as client:
        workload.check_job(client.job(job.id), 3)
