"""The manifests, against a real API server. There is no kubelet, so no pod runs."""

import json
import re
import secrets
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from programs import ROOT, attempt, eventually, free_port, run

STRICT = ["--validate=strict", "--warnings-as-errors"]


@pytest.fixture(scope="module")
def kubectl(tool, tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    run(ROOT / "deploy/simgpu-secrets", folder, "tls")
    (folder / "users.csv").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "config").touch()
    store, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    etcd = [tool("etcd"), f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    server = [
        tool("kube-apiserver"),
        f"--etcd-servers={store}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--tls-cert-file=tls/tls.crt",
        "--tls-private-key-file=tls/tls.key",
        "--token-auth-file=users.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://localhost",
        "--service-account-key-file=tls/tls.crt",
        "--service-account-signing-key-file=tls/tls.key",
        # No controller runs to make the default account.
        "--disable-admission-plugins=ServiceAccount",
    ]
    client = [tool("kubectl"), f"--server=https://127.0.0.1:{port}", f"--token={token}", "--namespace=simgpu"]
    client += [f"--kubeconfig={folder}/config", f"--certificate-authority={folder}/ca/ca.crt", f"--cache-dir={folder}"]
    with ExitStack() as stack:
        for command in [etcd, server]:
            child = stack.enter_context(subprocess.Popen(command, cwd=folder))
            stack.callback(child.kill)
        eventually(lambda: attempt(*client, "get", "--raw=/readyz").returncode == 0, "the API server")
        yield client


@pytest.fixture(scope="module")
def folder(kubectl, tmp_path_factory):
    """Applied as docs/deploy.md says."""
    folder = tmp_path_factory.mktemp("manifests") / "cluster"
    shutil.copytree(ROOT / "deploy/cluster", folder, ignore=shutil.ignore_patterns("secrets"))
    run(ROOT / "deploy/simgpu-secrets", folder / "secrets", "tls", "database", "tokens")
    run(*kubectl, "apply", *STRICT, "--kustomize", folder)
    return folder


def get(kubectl, kinds):
    items = json.loads(run(*kubectl, "get", kinds, "--output=json"))["items"]
    return {item["metadata"]["name"]: item for item in items}


@pytest.fixture
def templates(kubectl, folder):
    workloads = get(kubectl, "deployments,statefulsets")
    assert set(workloads) == {"node", "postgres", "prometheus", "proxy"}
    for workload in workloads.values():
        claims = [claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates", [])]
        volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
        workload["spec"]["template"]["spec"]["volumes"] += volumes
    return {name: workload["spec"]["template"] for name, workload in workloads.items()}


def test_each_pod_is_admitted_under_the_restricted_standard(kubectl, templates):
    def create(name, template):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": template["spec"]}
        return attempt(*kubectl, "create", *STRICT, "--dry-run=server", "--filename=-", input=json.dumps(pod))

    for name, template in templates.items():
        assert create(name, template).stderr == ""
        template["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
        assert "violates PodSecurity" in create(name, template).stderr


def test_what_the_manifests_name_exists(kubectl, folder, templates):
    stored = {"configMap": get(kubectl, "configmaps"), "secret": get(kubectl, "secrets")}
    for template in templates.values():
        for volume in template["spec"]["volumes"]:
            for kind, key in [("configMap", "name"), ("secret", "secretName")]:
                assert kind not in volume or volume[kind][key] in stored[kind]

    services = get(kubectl, "services")
    for service in services.values():
        (container,) = templates[service["spec"]["selector"]["app"]]["spec"]["containers"]
        listening = {port["containerPort"] for port in container["ports"]}
        assert {port["targetPort"] for port in service["spec"]["ports"]} <= listening
    selectors = json.dumps([item["spec"] for item in get(kubectl, "networkpolicies").values()])
    assert set(re.findall(r'"app": "(\w+)"', selectors)) == {t["metadata"]["labels"]["app"] for t in templates.values()}

    nodes = get(kubectl, "statefulsets")["node"]["spec"]
    hosts = {f"node-{number}.{nodes['serviceName']}" for number in range(nodes["replicas"])}
    assert nodes["serviceName"] in services
    for file in ["haproxy.cfg", "prometheus.yml", "compose.yaml"]:
        assert set(re.findall(r"node-\d+\.\w+", (folder / file).read_text())) == hosts


def test_a_new_token_restarts_no_node_and_new_settings_do(kubectl, folder):
    def generation():
        run(*kubectl, "apply", *STRICT, "--kustomize", folder)
        return get(kubectl, "statefulsets")["node"]["metadata"]["generation"]

    first, tokens = generation(), get(kubectl, "secrets")["tokens"]["data"]
    run("simgpud", "--tokens", folder / "secrets/tokens/tokens.toml", "token", "create", "ci")
    assert generation() == first and get(kubectl, "secrets")["tokens"]["data"] != tokens
    with (folder / "simgpud.toml").open("a") as settings:
        settings.write("[quotas]\nsessions = 8\n")
    assert generation() == first + 1
