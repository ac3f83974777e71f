"""How Claude Code will bill, and how long it keeps its journals."""

import sys
from collections.abc import Iterator

from pisub.agents import Env, Finding, PisubError
from pisub_claude import Claude, config_dir
from pisub_claude.settings import user_settings

_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
    "CLAUDE_CODE_USE_VERTEX": "Google Vertex AI",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry",
}
_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "apiKeyHelper")
_DEFAULT_DAYS, _YEAR = 30, 365


def diagnose(env: Env) -> Iterator[Finding]:
    try:
        settings = user_settings(env)
    except PisubError as error:
        yield Finding("problem", str(error), "Until then, no child starts on Claude Code.")
        return
    values = {**env, **settings.env, **settings.kept}
    yield _billing({name for name, value in values.items() if value and value not in ("0", "false")}, env)
    days = settings.kept.get("cleanupPeriodDays", _DEFAULT_DAYS)
    if isinstance(days, int) and days >= _YEAR:
        yield Finding("ok", f"It keeps journals for {days} days.")
    else:
        fix = f'Set "cleanupPeriodDays": 3650 in {config_dir(env) / "settings.json"}.'
        yield Finding("warning", f"It deletes journals after {days} days, and search loses them.", fix)


def _billing(present: set[str], env: Env) -> Finding:
    if cloud := next((name for variable, name in _CLOUDS.items() if variable in present), None):
        return Finding("ok", f"It bills your {cloud} account.")
    logged_in = "CLAUDE_CODE_OAUTH_TOKEN" in present or (config_dir(env) / ".credentials.json").exists()
    if key := next((name for name in _KEYS if name in present), None):
        if logged_in:
            text = f"It bills an API key ({key}), although you are also logged in."
            return Finding("warning", text, f"Remove {key} to use your subscription.")
        return Finding("ok", f"It bills an API key ({key}).")
    if logged_in:
        return Finding("ok", "It bills the subscription that you logged in with.")
    if sys.platform == "darwin":
        return Finding("ok", "No API key is set, so it uses the login in your keychain, if there is one.")
    return Finding("warning", "No API key is set, and no subscription login was found.", f"Run `{Claude.login_hint}`.")
