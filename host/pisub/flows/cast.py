"""Shares out the agents of `--agent claude,codex` or `--agent worker=claude,codex,gemini` among the steps."""

from msgspec.structs import replace

from pisub.config import Config
from pisub.errors import PisubError
from pisub.profiles import Profile
from pisub.registry import cli_named
from pisub.runs.options import Options


class Cast:
    """Each entry is `[PROFILE=]AGENT[/MODEL]`."""

    def __init__(self, options: Options, config: Config, profiles: set[str]) -> None:
        self._lists: dict[str, list[tuple[str, str | None]]] = {}
        for entry in filter(None, map(str.strip, (options.agent or "").split(","))):
            head, _, model = entry.partition("/")
            profile, _, agent = (word.strip() for word in head.lower().rpartition("="))
            if profile and profile not in profiles:
                raise PisubError(f"No step has the profile {profile!r}. They have: {', '.join(sorted(profiles))}.")
            self._lists.setdefault(profile, []).append((cli_named(agent, config).name, model or None))
        self._agents = {agent for entries in self._lists.values() for agent, _ in entries}
        if options.model and len(self._agents) > 1:
            raise PisubError("A --model suits one agent. Give each its own, as in `--agent AGENT/MODEL,AGENT/MODEL`.")

    def size(self, profile: str) -> int:
        return len(self._entries(profile))

    def choose(self, options: Options, own_agent: str | None, profile: Profile, turn: int | None) -> Options:
        """The launch's options with one agent. `turn` counts steps side by side, and is `None` for a lone one."""
        if own_agent:
            suits = not self._agents or own_agent.lower() in self._agents
            return replace(options, agent=own_agent, model=options.model if suits else None)
        entries = self._entries(profile.name)
        # A list is for spreading, so it leaves a lone step with the agent that its profile names.
        if not entries or (turn is None and profile.agent and entries is self._lists.get("") and len(entries) > 1):
            return replace(options, agent=None, model=None if self._agents else options.model)
        agent, model = entries[(turn or 0) % len(entries)]
        return replace(options, agent=agent, model=model or options.model)

    def _entries(self, profile: str) -> list[tuple[str, str | None]]:
        return self._lists.get(profile.lower()) or self._lists.get("", [])
