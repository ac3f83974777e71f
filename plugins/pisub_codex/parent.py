"""Codex as a parent."""

from collections.abc import Mapping
from typing import Any

from pisub.agents import Env
from pisub.agents.parent import Parent


class CodexParent(Parent):
    def session_of_call(self, meta: Mapping[str, Any], env: Env) -> str | None:
        return str(meta.get("threadId", ""))


PARENT = CodexParent()
