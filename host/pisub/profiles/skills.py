"""Finds the skills that a profile names."""

import os
from pathlib import Path

from pisub.agents.frontmatter import split_front_matter
from pisub.config import Config
from pisub.config.trust import is_trusted
from pisub.errors import PisubError
from pisub.files import read_user_file
from pisub.places import PROJECT_FOLDER, config_dir, project_root
from pisub.profiles.native import formats


def find_skill(name: str, named_in: Path, cwd: Path, config: Config) -> Path | None:
    """A skill's file. A path counts from the folder of the file `named_in`; a bare name is looked for."""
    if "/" in name or name.lower().endswith(".md"):
        path = named_in.parent / os.path.expanduser(name)
        return next((each for each in (path / "SKILL.md", path) if os.path.isfile(each)), None)
    root = project_root(cwd.resolve())
    user = [config_dir() / "skills", Path.home() / ".agents/skills"]
    project = [root / PROJECT_FOLDER / "skills", root / ".agents/skills"]
    for _, format, places in formats(config):
        user += places.skills
        project += [root / folder for folder in format.project.skills]
    # An untrusted project's skill must not slip into the user's own profile, which may have any access.
    is_projects = named_in.is_relative_to(root) and root != Path.home().resolve()
    folders = project + user if is_projects or is_trusted(cwd) else user
    candidates = (each for folder in folders for each in (folder / name / "SKILL.md", folder / f"{name}.md"))
    return next((path for path in candidates if os.path.isfile(path)), None)


def skill_text(name: str, path: Path) -> str:
    text = read_user_file(path)
    try:
        _, body = split_front_matter(text, ("name", "description"))
    except PisubError as error:
        raise PisubError(f"{path}: {error}") from None
    return f"## Skill: {name}\n\nIts relative paths count from {path.parent}.\n\n{body}"
