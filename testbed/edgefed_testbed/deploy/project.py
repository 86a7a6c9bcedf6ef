"""A compose project under a fresh random name, which is all that a chaos run can reach."""

import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import docker

from edgefed.base.errors import InputError, RunError

_PROJECT_LABEL, _SERVICE_LABEL = "com.docker.compose.project", "com.docker.compose.service"


def compose_command() -> list[str]:
    """Compose as Docker's plugin, or else as a program of its own."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and not _output(*command, "version").returncode:
            return command
    raise InputError("Docker Compose was not found. Install Docker with its Compose plugin.")


def _output(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


class Project:
    def __init__(self, files: Sequence[Path], settings: Mapping[str, str]) -> None:
        self.name = f"edgefed-{secrets.token_hex(6)}"
        self._command = [
            *compose_command(),
            *(f"--file={file}" for file in files),
            "--project-name",
            self.name,
        ]
        # The SDK does not know Docker's contexts, and Compose does.
        context = _output("docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}")
        self._environment = {"DOCKER_HOST": context.stdout.strip(), **os.environ, **settings}
        try:
            self._docker = docker.from_env(environment=self._environment)
        except docker.errors.DockerException as error:
            raise InputError(f"Docker cannot be reached: {error}. Start it first.") from None
        self._left_networks: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for container in self.containers():
            container.remove(force=True)  # Compose stumbles over paused and disconnected ones
        self.compose("down", "--volumes", quiet=True)

    def compose(self, *arguments: str, quiet: bool = False) -> None:
        done = subprocess.run(
            [*self._command, *arguments],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if quiet else sys.stderr,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if done.returncode:
            raise RunError(f"`compose {' '.join(arguments)}` failed.\n{done.stdout or ''}".strip())

    def containers(self, *labels: str) -> list[Any]:
        filters = {"label": [f"{_PROJECT_LABEL}={self.name}", *labels]}
        return self._docker.containers.list(all=True, filters=filters)

    def container(self, service: str) -> Any:
        for container in self.containers(f"{_SERVICE_LABEL}={service}"):
            return container
        raise RunError(f"The compose project {self.name} has no container for {service}.")

    def inflict(self, action: str, service: str) -> None:
        container = self.container(service)
        if action == "kill":
            container.kill()  # which Docker counts as a stop, so the restart policy keeps out
        elif action == "pause":
            container.pause()
        else:
            self._left_networks[service] = [
                network
                for network in container.attrs["NetworkSettings"]["Networks"]
                if not network.endswith("_clients")  # a live node that is cut off keeps its own
            ]
            for network in self._left_networks[service]:
                self._docker.api.disconnect_container_from_network(container.id, network)

    def restore(self, action: str, service: str) -> None:
        container = self.container(service)
        if action == "pause":
            container.unpause()
        for network in self._left_networks.pop(service, []):
            self._docker.api.connect_container_to_network(container.id, network, aliases=[service])
        # Also one that was cut off for so long that it gave up.
        container.start()
