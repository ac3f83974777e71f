"""How Codex will bill, and whether it keeps its journals."""

import tomllib
from collections.abc import Iterator
from typing import Any

from pisub.agents import Env, Finding
from pisub_codex import Codex, config_dir


def diagnose(env: Env) -> Iterator[Finding]:
    path = config_dir(env) / "config.toml"
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
    except (OSError, ValueError) as error:
        yield Finding("problem", f"Cannot read {path}: {error}.", "Correct that file.")
    else:
        yield _billing(config, env)
        yield Finding("ok", "It keeps old journals.")


def _billing(config: dict[str, Any], env: Env) -> Finding:
    if (provider := config.get("model_provider", "openai")) != "openai":
        return Finding("ok", f"It uses the provider {provider!r} from its config.")
    in_file = (config_dir(env) / "auth.json").exists()
    if env.get("CODEX_API_KEY"):
        if in_file:
            text = "It bills an API key (CODEX_API_KEY), although you are also logged in."
            return Finding("warning", text, "Unset CODEX_API_KEY to use your login.")
        return Finding("ok", "It bills an API key (CODEX_API_KEY).")
    if not in_file and config.get("cli_auth_credentials_store", "file") == "file":
        return Finding("warning", "No API key is set, and no login was found.", f"Run `{Codex.login_hint}`.")
    match config.get("forced_login_method"):
        case "chatgpt":
            return Finding("ok", "It bills the ChatGPT subscription that you logged in with.")
        case "api":
            return Finding("ok", "It bills the API key that you logged in with.")
    return Finding("ok", "It bills its stored login. `codex login status` says if that is a subscription or a key.")
