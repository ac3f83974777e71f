"""What `pisub doctor` says about pi."""

import shutil
from collections.abc import Iterator

from pisub.agents import Env, Finding
from pisub_pi.folders import agent_folder

_KEY_ENDINGS = ("_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE")
_SEARCH_PROGRAMS = {"grep": ("rg",), "find": ("fd", "fdfind")}


def findings(env: Env) -> Iterator[Finding]:
    folder = agent_folder(env)
    logins = folder / "auth.json"
    keys = sorted(name for name in env if name.endswith(_KEY_ENDINGS) and env[name])
    # pi leaves `{}` in the file until somebody logs in.
    if logins.is_file() and logins.stat().st_size > len("{}\n"):
        yield Finding("ok", f"It bills the login or key in {logins}, for the providers that have one there.")
    elif keys:
        yield Finding("ok", f"It bills an API key, if the model's provider uses one of {', '.join(keys)}.")
    elif (folder / "models.json").is_file():
        yield Finding("ok", f"It bills the providers in {folder / 'models.json'}.")
    else:
        yield Finding("warning", "No login or API key was found.", "Run `pi auth login PROVIDER`.")
    yield Finding("ok", "It keeps its journals until you delete them.")
    search_path = f"{folder / 'bin'}:{env.get('PATH', '')}"
    for tool, programs in _SEARCH_PROGRAMS.items():
        if not any(shutil.which(program, path=search_path) for program in programs):
            text = f"Its {tool} tool needs {programs[0]}, and fails if pi cannot download that."
            yield Finding("warning", text, f"Install {programs[0]}.")
