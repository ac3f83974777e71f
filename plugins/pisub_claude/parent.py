"""Claude Code as a parent."""

from collections.abc import Mapping
from typing import Any

from pisub.agents import Env
from pisub.agents.parent import Parent
from pisub_claude.caller import session_that_called


class ClaudeParent(Parent):
    def session_of_call(self, meta: Mapping[str, Any], env: Env) -> str | None:
        call = meta.get("claudecode/toolUseId")
        return session_that_called(str(call), env) if call else None


PARENT = ClaudeParent()
