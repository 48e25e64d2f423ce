"""What can be checked with nothing running: defaults, and the script that makes secrets."""

import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from programs import ROOT, attempt, run

DEPLOY = ROOT / "deploy"
CLUSTER = DEPLOY / "cluster"
SECRETS = DEPLOY / "simgpu-secrets"


@pytest.mark.parametrize("folder", [DEPLOY, CLUSTER])
def test_by_default_ports_are_on_loopback_and_env_shows_the_defaults(folder):
    text = (folder / "compose.yaml").read_text()
    ports = [port for service in yaml.safe_load(text)["services"].values() for port in service.get("ports", [])]
    assert ports and all(re.fullmatch(r"\$\{\w+:-127\.0\.0\.1:\d+\}:\d+", port) for port in ports)
    defaults = re.findall(r"\$\{(\w+):-(.*?)\}", text)
    defaults += re.findall(r"^ARG (\w+_IMAGE)=(.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    assert set(defaults) == set(re.findall(r"^#(\w+)=(.*)", (folder / ".env").read_text(), re.MULTILINE))


def test_compose_and_kubernetes_run_the_same_images_of_this_version():
    compose = set(re.findall(r"image: \$\{\w+:-(.*)\}", (CLUSTER / "compose.yaml").read_text()))
    manifests = "".join(path.read_text() for path in CLUSTER.glob("kubernetes/*.yaml"))
    assert compose == set(re.findall(r"image: (.*)", manifests))
    package = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
    assert f"newTag: {package['version']} " in (CLUSTER / "kustomization.yaml").read_text()
    assert f"RUST_IMAGE=rust:{package['rust-version']}-" in (DEPLOY / "Dockerfile").read_text()


def test_the_build_context_has_every_crate_and_its_programs():
    """The usual run compiles nothing in a container, and so would not miss one."""
    allowed = [ROOT / path for path in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)]
    packages = json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1", cwd=ROOT))["packages"]
    sources = [Path(target["src_path"]).resolve() for package in packages for target in package["targets"]]
    assert sources and not [path for path in sources if not any(map(path.is_relative_to, allowed))]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.glob("*/*")}


def test_secrets_differ_between_deployments_and_are_made_once(tmp_path):
    def generate(folder):
        run(SECRETS, tmp_path / folder, "tls", "database", "tokens")
        return contents(tmp_path / folder)

    first, second = generate("a"), generate("b")
    assert generate("a") == first
    assert {path for path in first if first[path] != second[path]} == {
        "ca/ca.crt",
        "database/password",
        "tls/tls.crt",
        "tls/tls.key",
    }
    assert (tmp_path / "a").stat().st_mode & 0o077 == 0


def test_new_names_make_a_new_certificate_unless_it_is_the_operators(tmp_path):
    def holds(*name):
        verify = ["openssl", "verify", "-x509_strict", "-CAfile", "ca/ca.crt", *name, "tls/tls.crt"]
        return attempt(*verify, cwd=tmp_path).returncode == 0

    names = [["-verify_hostname", "gpus.example.org"], ["-verify_ip", "192.0.2.7"], ["-verify_ip", "2001:db8::7"]]
    run(SECRETS, tmp_path, "tls")
    assert holds("-verify_ip", "127.0.0.1") and not any(holds(*name) for name in names)
    run(SECRETS, tmp_path, "tls", env={"SIMGPU_NAMES": "gpus.example.org, 192.0.2.7,2001:db8::7\r"})
    assert all(holds(*name) for name in names)

    (tmp_path / "tls/names").unlink()
    before = contents(tmp_path)
    run(SECRETS, tmp_path, "tls")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("names", "complaint"), [("https://gpus", "neither a host"), ("gpus:50051", "the port"), ("1.2.3", "1.2.3")]
)
def test_a_bad_name_is_refused_and_nothing_is_written(tmp_path, names, complaint):
    refused = attempt(SECRETS, tmp_path, "tls", env={"SIMGPU_NAMES": names})
    assert refused.returncode == 2 and complaint in refused.stderr and not contents(tmp_path)
