"""deploy/cluster/compose.yaml. Each test leaves the cluster whole for the next."""

import json
import re
import threading
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest
import simgpu
import yaml

import workload
from programs import HERE, PATIENCE, ROOT, SAXPY_IS_RIGHT, Project, attempt, docker, eventually, free_port, run

FOLDER = ROOT / "deploy/cluster"
NODES = ["node-0", "node-1", "node-2"]
JOBS = 500


class Cluster:
    def __init__(self, compose, folder):
        self.compose = compose
        compose.wait_until_healthy(*NODES)
        (folder / "ca.crt").write_text(compose.execute("node-0", "cat", "ca/ca.crt"))
        self.address = f"https://{compose.published('proxy', 50051)}"
        self.access = {"token": compose.execute("node-0", "simgpud", "token", "create", "ci"), "ca": folder / "ca.crt"}
        self.env = {"SIMGPU_SERVER": self.address} | {f"SIMGPU_{key.upper()}": v for key, v in self.access.items()}

    def connect(self, label=None):
        return simgpu.connect(self.address, label=label, **self.access)

    def labels_on(self, node):
        status = json.loads(run("simgpu", "smi", "--json", f"--node={node}", env=self.env))
        assert status["node"]["name"] == node
        return [session["label"] for session in status["sessions"]]

    def node_of(self, label):
        (node,) = [node for node in NODES if label in self.labels_on(node)]
        return node

    def wait_until_whole(self):
        def answers(node):
            return attempt("simgpu", "smi", f"--node={node}", env=self.env).returncode == 0

        eventually(lambda: all(map(answers, NODES)), "the proxy to reach every node")

    def prometheus(self, path, **query):
        url = f"http://{self.compose.published('prometheus', 9090)}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE) as answer:
            return json.load(answer)["data"]


@pytest.fixture(scope="module")
def running(images, name, tmp_path_factory):
    # The proxy must have the same port when it is restarted.
    ports = {"SIMGPU_PUBLISH": f"127.0.0.1:{free_port()}", "PROMETHEUS_PUBLISH": "127.0.0.1:"}
    with Project(f"{name}-cluster", FOLDER / "compose.yaml", images.variables() | ports) as compose:
        compose("up", "--detach", "--build")
        yield Cluster(compose, tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def cluster(running):
    docker("start", *map(running.compose.container, NODES))
    running.wait_until_whole()
    return running


def test_a_program_built_by_nvcc_runs_through_it_only_with_a_token(cluster, saxpy):
    assert run("simgpu", "run", saxpy, env=cluster.env) == SAXPY_IS_RIGHT
    refused = attempt("simgpu", "run", saxpy, env=cluster.env | {"SIMGPU_TOKEN": ""})
    assert refused.returncode != 0 and "needs a token" in refused.stderr


def test_new_sessions_go_to_the_node_with_the_fewest(cluster):
    with ExitStack() as stack:

        def hold(label):
            session = stack.enter_context(cluster.connect(label))
            session.device().synchronize()
            return session

        sessions = {str(number): hold(str(number)) for number in range(9)}
        assert [len(cluster.labels_on(node)) for node in NODES] == [3, 3, 3]
        for label in cluster.labels_on("node-1"):
            sessions[label].close()
        eventually(lambda: not cluster.labels_on("node-1"), "the sessions to end")
        for label in "abc":
            hold(label)
        assert cluster.labels_on("node-1") == ["a", "b", "c"]


@pytest.mark.parametrize(("node", "complaint"), [([], "must name its node"), (["--node=node-7"], "another node")])
def test_an_order_is_never_carried_out_by_whichever_node_gets_it(cluster, node, complaint):
    refused = attempt("simgpu", "admin", *node, "end", "1", env=cluster.env)
    assert refused.returncode != 0 and complaint in refused.stderr


def test_a_session_resumes_on_its_node_while_that_drains_and_the_proxy_restarts(cluster):
    compose, values = cluster.compose, np.arange(1 << 22)
    with cluster.connect("held") as session:
        array = session.device().upload(values)
        node = cluster.node_of("held")
        docker("kill", "--signal=TERM", compose.container(node))
        draining = f'haproxy_server_status{{server="{node}", state="NOLB"}} == 1'
        eventually(lambda: cluster.prometheus("query", query=draining)["result"], "the proxy to see the drain")
        with ExitStack() as stack:
            for _ in range(6):
                workload.check_session(stack.enter_context(cluster.connect()))
            assert cluster.labels_on(node) == ["held"]
        for _ in range(2):
            docker("restart", compose.container("proxy"))
            assert np.array_equal(array.numpy(), values)
    assert docker("wait", compose.container(node), timeout=60) == "0"


@pytest.mark.parametrize("death", ["kill", "pause"])
def test_a_session_on_a_dead_node_is_told_so(cluster, death):
    with closing(cluster.connect(death)) as session:
        device = session.device()
        device.load(workload.PTX).kernel("linger").launch(1, 1, 50_000)
        node = cluster.node_of(death)
        docker(death, cluster.compose.container(node))
        started = time.monotonic()
        with pytest.raises(simgpu.UnavailableError, match=f"on {node}, which"):
            device.synchronize()
        print(f"told after {time.monotonic() - started:.1f} s")
    if death == "pause":
        docker("kill", cluster.compose.container(node))


def test_killing_a_node_in_the_middle_of_500_jobs_loses_none(cluster):
    jobs, middle = [], JOBS // 2
    with simgpu.Client(cluster.address, **cluster.access) as client, ThreadPoolExecutor() as pool:

        def submit_all():
            for a in range(JOBS):
                jobs.append(workload.submit(client, a, milliseconds=6000 if a == middle else 20))

        submitting = pool.submit(submit_all)
        eventually(lambda: len(jobs) > middle or submitting.done(), "half the jobs to be submitted")
        victim = next(status for status in jobs[middle].watch() if status.state == "running").node
        docker("kill", cluster.compose.container(victim))
        killed = time.time()
        submitting.result()

        for a, job in enumerate(jobs):
            workload.check_job(job, a)
        listed = client.jobs()
        assert len(listed) == JOBS and {status.node for status in listed} == set(NODES)
        assert any(status.end_time < killed for status in listed) and any(s.start_time > killed for s in listed)
        again = jobs[middle].status()
        assert again.attempts == 2 and again.node != victim
        print(f"{sum(s.attempts > 1 for s in listed)} ran again, {again.start_time - killed:.1f} s after the kill")


def test_a_rolling_restart_fails_no_new_session(cluster):
    compose, done = cluster.compose, threading.Event()

    def open_sessions():
        count = 0
        while not done.wait(0.05):
            with cluster.connect() as session:
                workload.check_session(session)
            count += 1
        return count

    before = set(map(compose.container, NODES))
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(open_sessions) for _ in range(2)]
        try:
            for node in NODES:
                compose("up", "--detach", "--no-deps", "--force-recreate", node)
                compose.wait_until_healthy(node)
        finally:
            done.set()
    counts = [client.result() for client in clients]
    assert min(counts) > 0 and before.isdisjoint(map(compose.container, NODES))
    print(f"{sum(counts)} sessions")


def test_prometheus_has_every_series_that_an_alert_reads(cluster):
    rules = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
    selectors = {found for rule in rules for found in re.findall(r"\b(?:up|\w+_\w+)(?:\{.*?\})?", rule["expr"])}
    assert len(selectors) > len(rules)

    def missing():
        return {selector for selector in selectors if not cluster.prometheus("series", **{"match[]": selector})}

    # Some exist only once there is something to count.
    attempt("simgpu", "smi", env=cluster.env | {"SIMGPU_TOKEN": "wrong"})
    with closing(cluster.connect("ended")), simgpu.Client(cluster.address, **cluster.access) as client:
        node = cluster.node_of("ended")
        (session,) = json.loads(run("simgpu", "smi", "--json", f"--node={node}", env=cluster.env))["sessions"]
        run("simgpu", "admin", f"--node={node}", "end", session["number"], env=cluster.env)
        jobs = [workload.submit(client, 0, milliseconds=50_000) for _ in range(20)]
        try:
            eventually(lambda: not missing(), "every series")
        finally:
            print("missing:", missing())
            for job in reversed(jobs):
                job.delete()

    (group,) = cluster.prometheus("rules")["groups"]
    assert [(rule["name"], rule["health"]) for rule in group["rules"]] == [(rule["alert"], "ok") for rule in rules]
    eventually(lambda: len(cluster.prometheus("query", query="up == 1")["result"]) == len(NODES) + 1, "every target")


def test_each_alert_fires_when_it_should_and_not_before(images):
    cases = yaml.safe_load((HERE / "alerts.yml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if check.get("exp_alerts")}
    assert fired == set(re.findall(r"alert: (\w+)", (FOLDER / "alerts.yml").read_text()))
    mounts = [f"--volume={ROOT / folder}:/{folder}:ro" for folder in ["deploy", "tests/deploy"]]
    promtool = ["run", "--rm", "--network=none", "--entrypoint=promtool", *mounts, images["prometheus"]]
    docker(*promtool, "check", "config", "--lint-fatal", "/deploy/cluster/prometheus.yml")
    docker(*promtool, "test", "rules", "/tests/deploy/alerts.yml")
