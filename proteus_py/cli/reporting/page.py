"""Puts the data, the style and the scripts in one file. The scripts make only text nodes of the
data, and the page's policy lets nothing else run or be fetched."""

import base64
import hashlib
import json
from pathlib import Path

from .merging import Data

_SCRIPTS = ("elements.js", "charts.js", "diffs.js", "findings.js", "report.js")


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text("ascii")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def page_of(run: Data) -> str:
    style, script = _read("report.css"), '"use strict";\n' + "\n".join(map(_read, _SCRIPTS))
    data = json.dumps(run, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    policy = f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}"
    return _read("report.html").format(policy=policy, style=style, data=data, script=script)
