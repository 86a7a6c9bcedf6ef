"""The HTML file around a page, with the Vega library inside it."""

import base64
import hashlib
import os
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from string import Template

from edgefed.base.storage import write_atomically
from edgefed_testbed.report.page import Page

_ASSETS = Path(__file__).parent


def render(page: Page | None) -> bytes:
    """With no page, the file asks its server for one, again and again."""
    vega, script = _vega_library(), (_ASSETS / "page.js").read_text("utf-8")
    policy = (
        f"default-src 'none'; script-src {_allow(vega)} {_allow(script)}; "
        "style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'"
    )
    html = Template((_ASSETS / "page.html").read_text("utf-8")).substitute(
        policy=policy if page else f"{policy}; connect-src 'self'",
        style=(_ASSETS / "page.css").read_text("utf-8"),
        data=page.to_json() if page else "null",
        vega=vega,
        script=script,
    )
    return html.encode()


def _allow(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _vega_library() -> str:
    """Kept in the user's cache, as bundling takes several times longer than all the rest."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    kept = cache / "edgefed" / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text("utf-8")

    import vl_convert

    library = vl_convert.javascript_bundle(snippet="window.vegaEmbed = vegaEmbed;")
    with suppress(OSError):  # a container's home may be read-only
        write_atomically(kept, library.encode())
    return library
