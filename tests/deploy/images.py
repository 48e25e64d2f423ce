"""The images that the tests run: ours, built by the real Dockerfile on stand-ins for the public ones."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import HERE, ROOT, TOOLS, attempt, docker, make

STAND_INS = HERE / "stand-ins"
SERVICES = ["haproxy", "postgres", "prometheus"]
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Images:
    """All are tags of one repository, whose name is this run's."""

    def __init__(self, repository):
        self.repository = repository

    def __getitem__(self, tag):
        return f"{self.repository}:{tag}"

    def variables(self):
        """As Compose reads them."""
        return {f"{tag.upper()}_IMAGE": self[tag] for tag in ["base", "rust", "server", "client", *SERVICES]}

    def build(self, tag, file, context, *arguments, **options):
        docker("build", "--force-rm", f"--tag={self[tag]}", f"--file={file}", *arguments, context, **options)

    def build_ours(self, target, *arguments, root=ROOT, **options):
        bases = [f"--build-arg={name}={self.variables()[name]}" for name in ["BASE_IMAGE", "RUST_IMAGE"]]
        self.build(target, root / "deploy/Dockerfile", root, f"--target={target}", *bases, *arguments, **options)

    def import_base(self):
        if attempt("docker", "inspect", self["base"]).returncode:
            changes = [f"--change=ENV PATH={PATH}", f"--change=LABEL {self.repository}=1"]
            docker("import", *changes, TOOLS / "debian/base.tar", self["base"])

    def build_all(self):
        base = f"--build-arg=BASE_IMAGE={self['base']}"

        def services():
            for service in SERVICES:
                self.build(service, STAND_INS / "Dockerfile", STAND_INS, base, f"--target={service}")

        with ThreadPoolExecutor() as pool, tempfile.TemporaryDirectory() as folder:
            building = pool.submit(services)
            make("install", f"DESTDIR={folder}/out", "SIMGPU_TOOLS=/nonexistent")
            Path(folder, "Dockerfile").write_text(f"FROM {self['base']}\nCOPY out /out\n")
            self.build("rust", Path(folder, "Dockerfile"), folder)
            self.build_ours("client")
            self.build_ours("server")
            building.result()

    def remove(self):
        """The stages between have no tag, and carry the label of the base."""
        for _ in range(2):
            found = docker("images", "--quiet", f"--filter=label={self.repository}").split()
            if found:
                attempt("docker", "rmi", "--force", *dict.fromkeys(found))
        assert not docker("images", "--all", "--quiet", f"--filter=label={self.repository}")
