"""Codex's agent roles: TOML files, and the `[agents.NAME]` tables of its config."""

import os
from collections.abc import Iterator
from pathlib import Path

from pisub.agents import Access, Env, PisubError
from pisub.agents.profiles import (
    Fields,
    Grant,
    NativeProfile,
    Places,
    ProfileFormat,
    model_in,
    read_toml,
    text_in,
    unapplied,
)
from pisub_codex import config_dir

_ACCESS: dict[str, Access] = {"read-only": "read", "workspace-write": "write", "danger-full-access": "full"}
_APPLIED = (
    "developer_instructions",
    "model",
    "model_reasoning_effort",
    "sandbox_mode",
    "web_search",
    "skills",
    "config_file",
    "nickname_candidates",
)


class _Format:
    project = Places(
        profiles=(Path(".codex/config.toml"), Path(".codex/agents")),
        skills=(Path(".codex/skills"),),
        startup=tuple(Path(".codex", name) for name in ("hooks.json", "hooks", "rules")),
    )

    def user(self, env: Env) -> Places:
        home = config_dir(env)
        return Places(profiles=(home / "config.toml", home / "agents"), skills=(home / "skills",))

    def read(self, path: Path, place: Path, env: Env) -> Iterator[NativeProfile | PisubError]:
        if path == place:
            for name, (table, file) in _declared(path).items():
                try:
                    yield _profile((read_toml(file) if file else {}) | table | {"name": name}, file or path, file)
                except PisubError as error:
                    yield PisubError(f"[agents.{name}]: {error}")
        elif path.suffix == ".toml" and path not in _declared_files(place.parent / "config.toml"):
            fields = read_toml(path)
            if not text_in(fields, "developer_instructions"):
                raise PisubError("It has no developer_instructions. Add them: they are the role's prompt.")
            yield _profile(fields, path, None)


def _declared(config: Path) -> dict[str, tuple[Fields, Path | None]]:
    """Each role in a config, with its file. `[agents]` also holds plain settings, such as `max_threads`."""
    roles = read_toml(config).get("agents")
    declared: dict[str, tuple[Fields, Path | None]] = {}
    for name, table in roles.items() if isinstance(roles, dict) else ():
        if isinstance(table, dict):
            file = text_in(table, "config_file")
            declared[name] = table, _beside(config, file) if file else None
    return declared


def _declared_files(config: Path) -> list[Path | None]:
    try:
        return [file for _, file in _declared(config).values()]
    except PisubError:  # it is missing, or is reported in its own turn
        return []


def _beside(file: Path, name: str) -> Path:
    return Path(os.path.normpath(file.parent / os.path.expanduser(name)))


def _profile(fields: Fields, path: Path, included: Path | None) -> NativeProfile:
    # Named permissions can be as narrow as the author likes, and pisub cannot tell how narrow.
    mode = text_in(fields, "sandbox_mode") or ("read-only" if "default_permissions" in fields else "workspace-write")
    if mode not in _ACCESS:
        raise PisubError(f"sandbox_mode cannot be {mode!r:.60}. Write one of {', '.join(_ACCESS)}.")
    switches = fields["skills"].get("config", []) if isinstance(fields.get("skills"), dict) else []
    skills = [skill for skill in switches if isinstance(skill, dict) and skill.get("enabled", True)]
    paths = [str(_beside(path, text_in(skill, "path"))) if "path" in skill else skill.get("name") for skill in skills]
    return NativeProfile(
        name=text_in(fields, "name") or path.stem,
        description=text_in(fields, "description"),
        role=text_in(fields, "developer_instructions"),
        grant=Grant(_ACCESS[mode], web=fields.get("web_search") == "live"),
        model=model_in(fields),
        effort=text_in(fields, "model_reasoning_effort") or None,
        skills=tuple(str(skill) for skill in paths if skill),
        unapplied=unapplied(fields, _APPLIED) + ("disabled skills",) * (len(skills) < len(switches)),
        includes=(included,) if included else (),
    )


FORMAT: ProfileFormat = _Format()
