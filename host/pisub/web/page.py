"""Puts the files in `static` together as one document, so that a browser fetches nothing else without the token."""

import base64
import hashlib
from pathlib import Path

from msgspec import Struct

_STATIC = Path(__file__).parent / "static"
# They share one scope. Each uses only those before it.
_SCRIPTS = ("dom", "api", "dialogs", "runs", "search", "conversation", "diff", "actions", "run", "launch", "main")
_STYLES = ("base", "views")


class Page(Struct, frozen=True):
    html: str
    policy: str
    """The Content-Security-Policy: this script and this style alone, and no way to turn a string into markup."""


def build_page() -> Page:
    script = "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    style = "\n".join(_read(f"{name}.css") for name in _STYLES)
    html = _read("index.html").replace("/* style */", style).replace("/* script */", script)
    rules = (
        "default-src 'none'",
        f"script-src {_hash(script)}",
        f"style-src {_hash(style)}",
        "connect-src 'self'",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",
        "trusted-types 'none'",
    )
    return Page(html, "; ".join(rules))


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
