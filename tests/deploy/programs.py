"""Runs programs, Docker and Compose for the tests."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
HERE = Path(__file__).parent
TOOLS = Path(os.environ["SIMGPU_TOOLS"])
SAXPY_IS_RIGHT = "SAXPY on Tesla K20X: 1048576 of 1048576 results are right"
# Far more than anything takes, even on a loaded machine.
PATIENCE = 180


def attempt(*command, env=None, timeout=1200, **options):
    command, env = list(map(str, command)), os.environ | {name: str(value) for name, value in (env or {}).items()}
    options = {"stdin": subprocess.DEVNULL} | options if "input" not in options else options
    return subprocess.run(command, capture_output=True, text=True, check=False, env=env, timeout=timeout, **options)


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{shlex.join(done.args)}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout.strip()


def eventually(probe, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.25)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def docker(*arguments, **options):
    return run("docker", *arguments, **options)


def inspect(name):
    return json.loads(docker("inspect", name))[0]


def docker_answers():
    return bool(shutil.which("docker")) and attempt("docker", "info").returncode == 0


def make(*arguments):
    """Takes the programs that the other tests use, and compiles none."""
    run("make", "--assume-old=build", "PROFILE=dev", *arguments, cwd=ROOT, env={"MAKEFLAGS": ""})


class Project:
    """A Compose file, brought up under a name of its own. Leaving the `with` removes all that it made."""

    def __init__(self, name, file, settings):
        self.name, self.settings = name, settings
        program = ["docker", "compose"] if attempt("docker", "compose").returncode == 0 else ["docker-compose"]
        self.command = [*program, "--project-name", name, "--file", file]

    def __call__(self, *arguments, **env):
        return run(*self.command, *arguments, env=self.settings | env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self("logs", "--no-color", "--tail=40"))
        self("down", "--volumes", "--remove-orphans", "--timeout=1")
        for listing in [["ps", "--all"], ["volume", "ls"], ["network", "ls"]]:
            assert not docker(*listing, "--quiet", f"--filter=label=com.docker.compose.project={self.name}")

    def container(self, service):
        labels = [f"project={self.name}", f"service={service}"]
        return docker("ps", "--all", "--quiet", *(f"--filter=label=com.docker.compose.{label}" for label in labels))

    def state(self, service):
        return inspect(self.container(service))["State"]

    def wait_until_healthy(self, *services):
        for service in services:
            eventually(lambda name=service: self.state(name)["Health"]["Status"] == "healthy", f"{service}'s health")

    def execute(self, service, *command):
        return self("exec", "-T", service, *command)

    def published(self, service, port):
        (binding,) = inspect(self.container(service))["NetworkSettings"]["Ports"][f"{port}/tcp"]
        return f"{binding['HostIp']}:{binding['HostPort']}"
