"""A shared daemon, with tokens, TLS and pools."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import pytest
import simgpu
import trustme
from conftest import daemon

CONFIG = """
format = 1
data_dir = "."
tls = { certificate = "server.pem", key = "server.key" }
pools.shared = { devices = ["k20x"] }
pools.reserved = { devices = ["gtx480"], exclusive = true }
tenants.class-a = { device_memory = "1 MiB" }
"""


@pytest.fixture(scope="module")
def access(tmp_path_factory):
    """The arguments with which each tenant connects."""
    folder, authority = tmp_path_factory.mktemp("service"), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "server.pem")
    certificate.private_key_pem.write_to_path(folder / "server.key")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "simgpud.toml").write_text(CONFIG)
    config = f"--config={folder}/simgpud.toml"
    tokens = {
        tenant: subprocess.check_output(["simgpud", "token", "create", tenant, config, *flags], text=True).strip()
        for tenant, flags in [("ci", []), ("class-a", []), ("admin", ["--admin"])]
    }
    with daemon(config) as address:
        yield {
            name: {"server": f"https://{address}", "token": tokens[name], "ca": folder / "ca.pem"} for name in tokens
        }


def test_a_tenant_needs_its_token_and_the_certificate(access, monkeypatch):
    for wrong in ({"token": "wrong"}, {"token": None}):
        with pytest.raises(simgpu.NotPermittedError):
            simgpu.connect(**access["ci"] | wrong)
    with pytest.raises(simgpu.Error, match="certificate"):
        simgpu.connect(**access["ci"] | {"ca": None})

    for name, value in access["ci"].items():
        monkeypatch.setenv(f"SIMGPU_{name.upper()}", str(value))
    with simgpu.connect() as session, simgpu.connect(token=access["class-a"]["token"]) as limited:
        assert (session.tenant, session.pool, limited.tenant) == ("ci", "shared", "class-a")
        assert not session.device().zeros(2 << 20, "u1").numpy().any()
        with pytest.raises(simgpu.OutOfMemoryError):
            limited.device().zeros(2 << 20, "u1")


def test_status_shows_a_tenant_its_own(access):
    with simgpu.connect(**access["class-a"], label="lab 3") as session, session.device().zeros(4096, "u1"):
        status = simgpu.Client(**access["class-a"]).status()
        [own] = [each for each in status.sessions if each.number == session.number]
        assert (own.label, own.used_bytes, status.admin) == ("lab 3", (4096,), False)
        assert simgpu.Quota("device_memory", 4096, 1 << 20, "bytes") in status.tenants[0].quotas
        assert {(each.properties.card, each.exclusive) for each in status.devices} == {
            ("k20x", False),
            ("gtx480", True),
        }
        assert all(each.tenant == "ci" for each in simgpu.Client(**access["ci"]).status().sessions)


def test_an_exclusive_pool_is_waited_for_or_given_up(access):
    class GiveUp(Exception):
        pass

    def give_up(place):
        raise GiveUp

    reserved, places = access["ci"] | {"pool": "reserved"}, Queue()
    with ThreadPoolExecutor() as threads, simgpu.connect(**reserved) as first:
        with pytest.raises(GiveUp):
            simgpu.connect(**reserved, on_queue=give_up)
        with pytest.raises(simgpu.UnavailableError):
            simgpu.connect(**reserved, queue_timeout=0.1)
        second = threads.submit(simgpu.connect, **reserved, on_queue=places.put)
        while places.get(timeout=60) != 1:
            pass
        first.close()
        assert second.result().device().properties.card == "gtx480"
        second.result().close()
    with pytest.raises(simgpu.NotFoundError, match="reserved"):
        simgpu.connect(**access["ci"], pool="reservd")


def test_an_admin_steers_the_daemon(access):
    with simgpu.Client(**access["admin"]) as admin:
        session = simgpu.connect(**access["ci"])
        index = session.device().properties.pool_index
        with pytest.raises(simgpu.NotPermittedError):
            simgpu.Client(**access["ci"]).drain_device(index)
        assert admin.drain_device(index) >= 1 and admin.inject_fault(index, "out_of_memory") >= 1
        assert (admin.status().devices[index].draining, admin.status().devices[index].fault) == (True, "out_of_memory")
        with pytest.raises(simgpu.OutOfMemoryError):
            session.device().zeros(1, "u1")
        admin.drain_device(index, False)
        admin.inject_fault(index, None)
        array = session.device().zeros(1, "u1")
        admin.end_session(session.number)
        with pytest.raises(simgpu.UnavailableError, match="ended by an admin"):
            array.numpy()
    with pytest.raises(simgpu.ClosedError):
        admin.status()
