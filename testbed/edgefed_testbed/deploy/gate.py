"""nginx in front of the SuperLink, so that other hosts reach only the Fleet API of its one port."""

import os
import shutil
import signal
import subprocess
import sys
from functools import partial

from edgefed.base.errors import InputError
from edgefed_protocol.identity.keys import CA_FILE, CERTIFICATE_FILE, CLOUD, TLS_KEY_FILE
from edgefed_protocol.identity.member import Member
from edgefed_testbed.launch.flower.programs import Job, flower_home

_CONFIGURATION = """\
daemon off;
master_process off;
pid nginx.pid;
error_log stderr warn;
events {{ worker_connections 8192; }}
http {{
    access_log off;
    server_tokens off;
    client_body_temp_path bodies;
    proxy_temp_path bodies;
    fastcgi_temp_path bodies;
    scgi_temp_path bodies;
    uwsgi_temp_path bodies;
    server {{
        listen {address} ssl;
        ssl_protocols TLSv1.3;
        ssl_certificate ../{certificate};
        ssl_certificate_key ../{key};
        # Flower sends arrays in pieces of 5 MB.
        client_max_body_size 8m;
        client_body_buffer_size 8m;
        location / {{ return 403; }}
        location ~ ^/v1/fleet/[a-z-]+\\z {{
            # $uri is the path that was matched, not the one that was sent.
            proxy_pass https://{superlink}$uri;
            proxy_ssl_verify on;
            proxy_ssl_name {name};
            proxy_ssl_trusted_certificate ../{authority};
        }}
    }}
}}
"""


def find_nginx() -> str:
    path = shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if path is None:
        raise InputError(
            "The cloud needs nginx, to keep nodes away from Flower's Control API. "
            "Install it, say with `apt install nginx`. It need not run as a service."
        )
    return path


def gate(member: Member, address: str, superlink: str) -> Job:
    """Passes the Fleet API from `address` on to `superlink`, and refuses all else."""
    home, nginx = flower_home(member), find_nginx()
    configuration = _CONFIGURATION.format(
        address=address,
        superlink=superlink,
        name=CLOUD,
        certificate=CERTIFICATE_FILE,
        key=TLS_KEY_FILE,
        authority=CA_FILE,
    )
    (home / "nginx.conf").write_text(configuration)
    arguments = [nginx, "-p", f"{home}/", "-c", "nginx.conf", "-e", "stderr"]
    # A child and not an exec, so that the supervisor's lifeline still ends it.
    return partial(_run_as_child, arguments)


def _run_as_child(arguments: list[str]) -> None:
    code = subprocess.call(arguments)
    if code < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    sys.exit(code)
