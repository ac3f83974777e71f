"""Finds workflows by name or by path."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from pisub.config.trust import vouches_for
from pisub.errors import PisubError
from pisub.flows.definition import Definition
from pisub.places import PROJECT_FOLDER, project_root


class Summary(Struct, frozen=True):
    name: str
    description: str
    source: str
    trusted: bool


def find_workflow(name: str, cwd: Path) -> Definition:
    """A file that the user names is run as a script would be. One in the project's `.pisub` still needs trust."""
    from pisub.flows.file import read_workflow
    from pisub.profiles.prompts import find_prompt_file

    if "/" in name or name.lower().endswith(".toml"):
        path = Path(os.path.expanduser(name))
        real = path.parent.resolve() / path.name
        in_project = real.is_relative_to(project_root(cwd) / PROJECT_FOLDER)
        workflow = read_workflow(path)
        return replace(workflow, trusted=not in_project or vouches_for(real, cwd, workflow.text))
    found = find_prompt_file(name, ".toml", cwd)
    workflow = read_workflow(found.path)
    trusted = found.layer != "project" or vouches_for(found.path, cwd, workflow.text)
    return replace(workflow, name=found.name, trusted=trusted, notices=found.notices)


def list_workflows(cwd: Path) -> tuple[list[Summary], list[str]]:
    """The workflows, and one line for each file that is broken or ignored."""
    from pisub.profiles.prompts import list_prompt_files

    summaries: list[Summary] = []
    problems: list[str] = []
    for file in list_prompt_files(".toml", cwd):
        problems += file.notices
        try:
            summaries.append(
                Summary(file.name, find_workflow(file.name, cwd).description, str(file.path), file.trusted)
            )
        except PisubError as error:
            problems.append(str(error))
    return summaries, problems
