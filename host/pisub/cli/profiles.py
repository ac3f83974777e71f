"""`pisub profiles` and `pisub prompt`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from pisub.cli.output import Json, paint, print_json, print_result, print_table, say
from pisub.config import load_config
from pisub.config.overview import as_text, exact_duration
from pisub.profiles import Profile, describe_profile, list_profiles
from pisub.profiles.arguments import fill, takes_arguments
from pisub.profiles.definition import FIELDS
from pisub.profiles.prompts import find_template, list_templates

_LISTED = ("name", "description", "agent", "model", "access", "web", "context", "source", "layer", "needs_trust")


def profiles(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A profile to show in full.")] = None,
    as_json: Json = False,
) -> None:
    """List the roles that a child can be given, or show each value of one and the file that set it.

    Example: `pisub profiles reviewer`
    """
    cwd = Path.cwd()
    config = load_config(cwd)
    if name is not None:
        profile = describe_profile(name, cwd, config)
        (print_json if as_json else _print_profile)(profile)
        return
    listing = list_profiles(cwd, config)
    if as_json:
        rows = [{field: getattr(profile, field) for field in _LISTED} for profile in listing.profiles]
        print_json({"profiles": rows, "problems": listing.problems})
        return
    print_table(
        ("NAME", "ACCESS", "AGENT", "FROM", "DESCRIPTION"),
        [
            (
                (profile.name, "bold"),
                profile.access + "+web" * profile.web,
                "/".join(filter(None, (profile.agent, profile.model))) or "-",
                ("needs trust", "yellow") if profile.needs_trust else profile.layer,
                profile.description,
            )
            for profile in listing.profiles
        ],
        whole=True,
    )
    _warn(listing.problems)


def prompt(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A template. Without one, list them.")] = None,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARG]...", help="For $1, $2 and $@.")] = None,
    as_json: Json = False,
) -> None:
    """Print a prompt template with its arguments filled in, for a parent agent.

    Example: `pisub prompt parallel-review "the new cache"`
    """
    if name is None:
        _list_templates(as_json)
        return
    template = find_template(name, Path.cwd())
    text = fill(template.body, arguments or [])
    _warn(template.notices)
    if arguments and not takes_arguments(template.body):
        _warn([f"{template.source} has no placeholder, so the arguments were left out. Add $ARGUMENTS to it."])
    if as_json:
        print_json({"name": template.name, "text": text, "source": template.source, "trusted": template.trusted})
    else:
        print_result(text)


def _list_templates(as_json: bool) -> None:
    templates, problems = list_templates(Path.cwd())
    if as_json:
        print_json({"prompts": templates, "problems": problems})
    else:
        rows = [((each.name, "bold"), each.argument_hint, each.layer, each.description) for each in templates]
        print_table(("NAME", "ARGUMENTS", "FROM", "DESCRIPTION"), rows, whole=True)
        _warn(problems)


def _print_profile(profile: Profile) -> None:
    print(paint(profile.name, "bold"), paint(f"({profile.layer}) {profile.source}"))
    print(paint(f"{profile.description}\n" if profile.description else ""))
    rows = []
    for field in FIELDS:
        value = getattr(profile, field)
        if field == "timeout" and value:
            value = exact_duration(value)
        elif field in ("role", "description"):
            value = f"{len(value):,} characters"
        rows.append((field, as_text(value) or "-", (profile.origins.get(field, "default"), "dim")))
    print_table(("FIELD", "VALUE", "FROM"), rows, whole=True)
    if profile.role:
        print_result(f"\n{profile.role}")
    _warn(profile.notices)
    if profile.needs_trust:
        _warn([f"It cannot run until `pisub trust`: it asks for {', '.join(profile.needs_trust)}."])


def _warn(lines: Iterable[str]) -> None:
    for line in lines:
        say(line, "yellow")
