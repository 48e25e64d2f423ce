"""The two images under plain `docker run`, and the recipe for GitHub Actions."""

import os
import shutil

import yaml

from programs import ROOT, SAXPY_IS_RIGHT, attempt, docker, eventually, inspect, run

RECIPE = ROOT / "deploy/github-actions.yml"


def test_one_command_runs_a_cu_file_with_no_privilege_and_no_network(images):
    confined = ["--cap-drop=ALL", "--security-opt=no-new-privileges", "--network=none"]
    mount = f"--volume={ROOT}/examples:/work:ro"
    assert docker("run", "--rm", *confined, mount, images["client"], "run", "saxpy.cu") == SAXPY_IS_RIGHT


def test_the_server_starts_alone_with_no_token_and_stops_cleanly(images, name):
    server = docker("run", "--detach", f"--name={name}", "--network=none", images["server"])
    try:
        eventually(lambda: inspect(server)["State"]["Health"]["Status"] == "healthy", "the server's health")
        assert docker("exec", server, "id", "-u") == "10001"
        assert len(docker("exec", server, "simgpud", "token", "list").splitlines()) == 1
        refused = attempt(
            "docker", "exec", server, "simgpu", "smi", "--server=https://localhost:50051", "--ca=ca/ca.crt"
        )
        assert "needs a token" in refused.stderr
        docker("stop", server)
        assert inspect(server)["State"]["ExitCode"] == 0
    finally:
        docker("rm", "--force", server)


def test_the_recipe_passes_actionlint(tool):
    run(tool("actionlint"), RECIPE)


def test_the_recipes_last_step_passes_and_fails_with_the_projects_tests(images, tmp_path):
    step = yaml.safe_load(RECIPE.read_text())["jobs"]["test"]["steps"][-1]["run"]
    shutil.copy(ROOT / "examples/saxpy.cu", tmp_path)
    (tmp_path / "Makefile").write_text("test: saxpy\n\t./saxpy\nsaxpy: saxpy.cu\n\tnvcc $< -o $@\n")
    runner = {"cwd": tmp_path, "env": {"IMAGE": images["client"]}}
    assert SAXPY_IS_RIGHT in run("bash", "-ec", step, **runner)
    assert (tmp_path / "saxpy").stat().st_uid == os.getuid()

    source = (tmp_path / "saxpy.cu").read_text()
    (tmp_path / "saxpy.cu").write_text(source.replace("if (i < n) y[i] =", "if (i < n) y[i + 1] ="))
    failed = attempt("bash", "-ec", step, **runner)
    assert failed.returncode != 0 and "saxpy.cu:11" in failed.stderr
