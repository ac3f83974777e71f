"""What `pisub doctor` says about Gemini."""

from collections.abc import Iterator

from pisub.agents import Env, Finding, PisubError
from pisub_gemini import settings
from pisub_gemini.access import SANDBOX_FIX, wants_sandbox
from pisub_gemini.folders import gemini_folder

_BILLING = {
    "oauth-personal": "your Google account's subscription",
    "gemini-api-key": "a Gemini API key",
    "vertex-ai": "a Google Cloud project, through Vertex AI",
}
# In the order in which Gemini tries them when its settings choose no method.
_METHOD_BY_VARIABLE = {
    "GOOGLE_GENAI_USE_GCA": "oauth-personal",
    "GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai",
    "GOOGLE_GEMINI_BASE_URL": "gateway",
    "GEMINI_API_KEY": "gemini-api-key",
}


def findings(env: Env) -> Iterator[Finding]:
    folder = gemini_folder(env)
    try:
        chosen = settings.load(folder)
    except PisubError as error:
        yield Finding("problem", str(error))
        return
    implied = (method for name, method in _METHOD_BY_VARIABLE.items() if env.get(name, "") not in ("", "false"))
    if method := settings.get(chosen, "security.auth.selectedType") or next(implied, None):
        yield Finding("ok", f"It bills {_BILLING.get(str(method), f'through the {method} method')}.")
    else:
        yield Finding("warning", "No login method is chosen.", "Run `gemini` and sign in, or set GEMINI_API_KEY.")
    if settings.get(chosen, "general.sessionRetention.enabled") is False:
        yield Finding("ok", "It keeps its journals until you delete them.")
    else:
        age = settings.get(chosen, "general.sessionRetention.maxAge") or "30d"
        fix = f"Set general.sessionRetention.enabled to false in {folder / 'settings.json'}."
        yield Finding("warning", f"It deletes journals after {age}, and search loses them.", fix)
    if wants_sandbox(env, chosen):
        yield Finding("problem", "Its sandbox is on, and no child can start in it.", SANDBOX_FIX)
