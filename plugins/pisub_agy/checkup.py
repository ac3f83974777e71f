"""What `pisub doctor` says about agy."""

from collections.abc import Iterator

import msgspec

from pisub.agents import Env, Finding
from pisub_agy import state_folder


class _Settings(msgspec.Struct, rename="camel"):
    model_provider: str | None = None


def findings(env: Env) -> Iterator[Finding]:
    try:
        settings = msgspec.json.decode((state_folder(env) / "settings.json").read_bytes(), type=_Settings)
    except (OSError, msgspec.DecodeError):
        settings = _Settings()
    if settings.model_provider == "gemini":
        yield Finding("ok", "It bills a Gemini API key.")
    else:
        fix = "Read https://antigravity.google/terms before you use it through pisub."
        yield Finding("warning", "It bills your Google account, whose terms may restrict use by other software.", fix)
    yield Finding("ok", "Is not known to delete its journals.")
