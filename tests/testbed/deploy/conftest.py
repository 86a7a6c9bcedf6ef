import os
import shutil
import subprocess

import pytest

from containers import HOST_USER, IMAGE, STAND_IN_BASE, Compose
from paths import ROOT


@pytest.fixture(scope="session")
def engine():
    docker = pytest.importorskip("docker")
    if (
        not shutil.which("docker")
        or subprocess.run(["docker", "info"], capture_output=True).returncode
    ):
        pytest.skip("Docker is not running")
    return docker.from_env()


@pytest.fixture(scope="session")
def clone(engine, tmp_path_factory):
    """What a fresh clone holds for Docker, with its image built. It belongs to an ordinary user."""
    folder = tmp_path_factory.mktemp("clone")
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    wanted = [line[1:] for line in ignored if line.startswith("!")]
    compose_files = ["docker-compose.yml", "docker-compose.live.yml"]
    for name in [*wanted, ".dockerignore", "Dockerfile", "examples", *compose_files]:
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, folder)
    if os.getuid() == 0:
        os.chown(folder, HOST_USER, HOST_USER)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEFED_IMAGE", IMAGE)
        if engine.images.list(STAND_IN_BASE):
            patch.setenv("EDGEFED_BASE_IMAGE", STAND_IN_BASE)
        Compose(folder)("build", "setup")
        yield folder
