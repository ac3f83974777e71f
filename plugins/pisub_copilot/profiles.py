"""Copilot's custom agent files, as written for the CLI, for GitHub and for VS Code."""

from collections.abc import Iterator
from pathlib import Path

from pisub.agents import Env
from pisub.agents.profiles import (
    NativeProfile,
    Places,
    ProfileFormat,
    ToolNames,
    listed,
    model_in,
    read_markdown,
    unapplied,
)
from pisub_copilot import config_dir

_APPLIED = ("tools", "model", "metadata", "argument-hint")
_OTHER = ("target", "disable-model-invocation", "infer", "user-invocable", "mcp-servers", "handoffs", "agents", "hooks")
_TOOLS = ToolNames(
    read="(read|search)(/.*)?|view|codebase|usages|Grep|Glob|NotebookRead|todos?|TodoWrite",
    edit=r"edit(/(\*|editFiles))?|editFiles|Write|MultiEdit",
    shell="(execute|runCommands)(/.*)?|shell|runInTerminal|Bash|powershell",
    web=r"web(/(\*|fetch))?|fetch|WebSearch|WebFetch",
)


class _Format:
    project = Places(
        profiles=(Path(".github/agents"),),
        skills=(Path(".github/skills"),),
        startup=(
            *(Path(".github", name) for name in ("hooks", "copilot", "extensions", "mcp.json", "lsp.json")),
            *map(Path, (".mcp.json", ".claude/settings.json", ".claude/settings.local.json")),
        ),
    )

    def user(self, env: Env) -> Places:
        home = config_dir(env)
        return Places(profiles=(home / "agents",), skills=(home / "skills",))

    def read(self, path: Path, place: Path, env: Env) -> Iterator[NativeProfile]:
        if not (document := read_markdown(path, ("name", "description", *_APPLIED, *_OTHER))):
            return
        fields, body = document
        written = fields.get("model", "")
        models = [_model_id(model) for name in listed(written) if (model := model_in({"model": name}))]
        yield NativeProfile(
            name=path.stem.removesuffix(".agent"),
            description=str(fields.get("description", "")),
            role=body,
            grant=_TOOLS.grant(fields.get("tools")),
            model=models[0] if models else None,
            fallback_models=tuple(models[1:]),
            unapplied=unapplied(fields, _APPLIED),
        )


def _model_id(name: str) -> str:
    """The CLI takes `claude-sonnet-4.5` where VS Code shows `Claude Sonnet 4.5 (copilot)`."""
    return "-".join(name.partition("(")[0].lower().split())


FORMAT: ProfileFormat = _Format()
