"""Driving Compose as a user would, in projects that the tests name and remove themselves."""

import json
import os
import secrets
import subprocess

IMAGE = "edgefed-test"
STAND_IN_BASE = "edgefed-base"  # made by .ci/base-image, where no image can be pulled
HOST_USER = os.getuid() or 1234

# What a node finds at the cloud's Fleet port. The paths are sent exactly as written.
PROBE = """
import http.client, json, ssl, sys
host, authority, *paths = sys.argv[1:]
statuses = {}
for path in paths:
    context = ssl.create_default_context(cafile=authority)
    connection = http.client.HTTPSConnection(host, 7453, context=context, timeout=60)
    connection.request("POST", path, b"", {"content-type": "application/protobuf"})
    statuses[path] = connection.getresponse().status
print(json.dumps(statuses))
"""
FLEET = "/v1/fleet/pull-messages"
NOT_FLEET = [
    "/v1/control/list-runs",
    "/v1/control/start-run",
    "/v1/runtime/acquire-task",
    "/docs",
    "/v1/fleet/../control/list-runs",
    "/v1/fleet/%2e%2e/control/list-runs",
    "/v1/fleet/pull-messages%0a",
]


class Compose:
    def __init__(self, folder, *options, **settings):
        from edgefed_testbed.deploy.project import compose_command

        self.name, self.folder, self.settings = f"test-{secrets.token_hex(6)}", folder, settings
        self._command = [*compose_command(), *options, "--project-name", self.name]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self("logs", "--no-color"))
        self("down", "--volumes", "--timeout", "1")

    def __call__(self, *arguments, check=True):
        done = subprocess.run(
            [*self._command, *arguments],
            cwd=self.folder,
            env=os.environ | {f"EDGEFED_{k.upper()}": str(v) for k, v in self.settings.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=850,
        )
        assert not (check and done.returncode), done.stdout
        return done.stdout

    def containers(self, engine):
        found = engine.containers.list(True, filters={"label": f"{_LABEL}.project={self.name}"})
        return {container.labels[f"{_LABEL}.service"]: container for container in found}


_LABEL = "com.docker.compose"


def output_in(container, *command):
    code, output = container.exec_run(list(command))
    assert code == 0, output.decode()
    return output.decode()


def assert_only_the_fleet_api_answers(node, cloud_host, authority):
    command = "python", "-c", PROBE, cloud_host, authority, FLEET, *NOT_FLEET
    # 401 is the SuperLink's own answer to an unsigned call, so the way to it is open.
    assert json.loads(output_in(node, *command)) == {FLEET: 401} | dict.fromkeys(NOT_FLEET, 403)


def is_held(run, number):
    return any(e["event"] == "held" and e["round"] == number for e in run.read_events())
