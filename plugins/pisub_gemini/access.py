"""How an access level is enforced. Gemini's own `plan` and `default` modes are not read-only."""

import os
import re
import shlex
import sys
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from pisub.agents import Env, PisubError, Request
from pisub_gemini import settings
from pisub_gemini.guard import STAMP
from pisub_gemini.settings import Settings

SANDBOX_FIX = "Set GEMINI_SANDBOX=false in the environment that pisub's config gives this agent."

_READ = ["read_file", "list_directory", "glob", "grep_search"]
_WRITE = ["write_file", "replace"]
_WEB = ["google_web_search", "web_fetch"]
# Above every rule that a setting can make, which end at 900. The user's own rules go on top.
_DENY, _ALLOW, _HIGHEST = 901, 902, 999

Rule = dict[str, Any]


def wants_sandbox(env: Env, *files: Settings) -> bool:
    if variable := env.get("GEMINI_SANDBOX", "").strip().lower():
        return variable not in ("0", "false")
    chosen = (settings.get(file, "tools.sandbox") for file in files)
    return any(value.get("enabled") if isinstance(value, dict) else value for value in chosen)


def enforce(request: Request, chosen: Settings, user_folder: Path, scratch: Path) -> list[str]:
    """Changes the settings for this attempt, writes its policy and returns its arguments."""
    settings.put(chosen, "experimental.enableAgents", False)
    unwanted = [*([] if request.web else _WEB), *([] if request.shell else ["run_shell_command"])]
    settings.extend(chosen, "tools.exclude", ["invoke_agent", *unwanted])
    if request.access == "full":
        return ["--approval-mode", "yolo"]

    tools = [*_READ, *(_WRITE if request.access == "write" else []), *(_WEB if request.web else [])]
    if isinstance(own_list := settings.get(chosen, "tools.core"), list):
        tools = [tool for tool in tools if tool in own_list]
    # A policy that fails to load allows everything, so the other tools are not even registered.
    settings.put(chosen, "tools.core", tools)
    stamp = os.urandom(8).hex()
    if request.access == "write":
        _add_guard(chosen, stamp)

    policies = scratch / "policies"
    if "," in str(policies):
        raise PisubError(f"Gemini cannot load a policy from {policies}. Keep pisub's state in a path without a comma.")
    policies.mkdir()
    (policies / "access.toml").write_text(tomli_w.dumps(_policy(request, tools, stamp)), "utf-8")
    # In a file of their own, since Gemini drops a whole file for one bad rule.
    users = [_stamped(rule, stamp) for rule in _user_rules(user_folder, chosen, tools)]
    (policies / "user.toml").write_text(tomli_w.dumps({"rule": users}), "utf-8")
    # Gemini ignores --admin-policy on a machine that has system policies.
    args = ["--approval-mode", "default", "--admin-policy", str(policies), "--policy", str(policies)]
    servers = ",".join(server.name for server in request.servers) or "none"
    return [*args, "--allowed-mcp-server-names", servers, "--extensions", "none"]


def _policy(request: Request, tools: list[str], stamp: str) -> dict[str, list[Rule]]:
    allow = {"decision": "allow", "priority": _ALLOW}
    rules: list[Rule] = [{"toolName": "*", "decision": "deny", "priority": _DENY}]
    rules += [_stamped({"toolName": tool, **allow}, stamp) for tool in tools]
    rules += [{"toolName": "*", "mcpName": server.name, **allow} for server in request.servers]
    checker = {"type": "in-process", "name": "allowed-path", "required_context": ["environment"]}
    return {"rule": rules, "safety_checker": [{"toolName": _WRITE, "priority": _ALLOW, "checker": checker}]}


def _stamped(rule: Rule, stamp: str) -> Rule:
    """An edit is allowed only with the guard's stamp, so where a setting keeps the guard from running, none is."""
    if rule["toolName"] not in _WRITE or rule.get("decision") != "allow":
        return rule
    # Gemini sorts the arguments by name, which puts the stamp before those that a user's pattern looks for.
    return rule | {"argsPattern": rf'"{STAMP}":"{stamp}"[\s\S]*(?:{rule.get("argsPattern", "")})'}


def _user_rules(user_folder: Path, chosen: Settings, tools: list[str]) -> list[Rule]:
    """The user's own rules about the allowed tools, which would be overruled otherwise, such as a denied file."""
    rules: list[Rule] = []
    for place in settings.get(chosen, "policyPaths") or [user_folder / "policies"]:
        path = Path(re.sub(r"^~(?=/)", lambda _: str(user_folder.parent), str(place)))
        for file in sorted(path.glob("*.toml")) if path.is_dir() else [path]:
            rules += _rules_in(file, tools)
    ranks = sorted({rule["priority"] for rule in rules})
    return [rule | {"priority": min(_ALLOW + 1 + ranks.index(rule["priority"]), _HIGHEST)} for rule in rules]


def _rules_in(file: Path, tools: list[str]) -> list[Rule]:
    try:
        rules = tomllib.loads(file.read_text("utf-8")).get("rule", [])
        named = [(rule, rule.get("toolName", "*")) for rule in rules if "mcpName" not in rule]
        narrowed = [
            rule | {"toolName": tool, "priority": int(rule["priority"])}
            for rule, names in named
            for tool in tools
            if {tool, "*"} & ({names} if isinstance(names, str) else set(names))
        ]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise PisubError(f"Cannot read the Gemini policy in {file} ({error}). Correct or remove that file.") from None
    return narrowed


def _add_guard(chosen: Settings, stamp: str) -> None:
    if settings.get(chosen, "hooksConfig.enabled") is False:
        chosen.pop("hooks", None)
    settings.put(chosen, "hooksConfig.enabled", True)
    guard = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py")), stamp])
    # Gemini takes exit code 1 for a warning and carries on.
    hook = {"type": "command", "name": "pisub-guard", "command": f"{guard} || exit 2"}
    settings.extend(chosen, "hooks.BeforeTool", [{"matcher": f"^({'|'.join(_WRITE)})$", "hooks": [hook]}])
