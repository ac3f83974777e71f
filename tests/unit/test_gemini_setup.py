import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from pisub.agents import PisubError, Request, Session
from pisub_gemini import MAX_PROMPT, Gemini, settings
from pisub_gemini.guard import verdict
from pisub_gemini.offline import GeminiRig
from pisub_gemini.overlay import Overlay

SAMPLE = {"HOME": str(Path(__file__).parents[1] / "samples/gemini/home")}
SESSION = "c511c334-ae7c-4501-aeb2-ce80b9dcb47e"


def prepare(home, task="Hello.", **fields):
    host = SimpleNamespace(env=home.env, scratch=home.folder("scratch"), dry_run=False)
    return Gemini().prepare(Request(task=task, role="Help.", cwd=home.project, access="read", **fields), host)


def test_comments_are_dropped_from_settings_but_not_from_strings(tmp_path):
    (tmp_path / "settings.json").write_text('/* a */ {"url": "https://x/*y*/\\"//z" // b\n}')
    assert settings.load(tmp_path) == {"url": 'https://x/*y*/"//z'}


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        ("settings.json", "{", "settings.json"),
        ("settings.json", "[]", "not a JSON object"),
        ("settings.json", '{"tools": {"sandbox": "docker"}}', "GEMINI_SANDBOX=false"),
        ("policies/mine.toml", "[[rule", "mine.toml"),
    ],
)
def test_a_setup_that_cannot_be_carried_over_is_refused(home, file, text, complaint):
    home.write(home.path / ".gemini" / file, text)
    with pytest.raises(PisubError, match=complaint):
        prepare(home)


def test_only_an_at_sign_that_could_name_a_file_is_escaped(home):
    assert prepare(home, r"@a b@c \@d e @ f").stdin.endswith(rb"\@a b\@c \@d e @ f")


def test_a_task_that_escaping_takes_past_the_limit_is_refused(home):
    with pytest.raises(PisubError, match="8,388,608"):
        prepare(home, "@a" * (MAX_PROMPT // 2 - 100))


def test_a_resume_in_another_folder_is_refused(home):
    with pytest.raises(PisubError, match="--fork"):
        prepare(home, resume=Session("gemini", SESSION, str(Gemini().locate(SESSION, SAMPLE))))


def test_a_session_is_located_by_its_whole_id_only():
    assert Gemini().locate(SESSION, SAMPLE).name == "session-2027-01-02T12-51-c511c334.jsonl"
    assert Gemini().locate(SESSION[:8], SAMPLE) is Gemini().locate(SESSION[:-1] + "0", SAMPLE) is None


def test_a_pisub_that_a_child_starts_finds_the_users_home_behind_the_overlay(home):
    assert Gemini().journals(home.env | prepare(home).env)[0].folder == home.path / ".gemini/tmp"


def test_an_overlay_hands_back_new_files_but_not_over_a_newer_login(tmp_path):
    user = tmp_path / "user/.gemini"
    overlay = Overlay(tmp_path / "overlay", user)
    overlay.build({})
    (overlay.home / ".gemini/installation_id").write_text("new")
    (stale := overlay.home / ".gemini/oauth_creds.json").write_text("stale")
    os.utime(stale, (0, 0))
    (user / "oauth_creds.json").write_text("fresh")
    overlay.hand_back()
    files = {path.name: path.read_text() for path in user.iterdir() if path.is_file()}
    assert files == {"installation_id": "new", "oauth_creds.json": "fresh"}


@pytest.mark.parametrize("path", ["%2egemini/settings.json", "sub/.ENV", "config/hooks/pre-commit", "../x"])
def test_the_guard_denies_a_path_that_reaches_settings_by_another_name(tmp_path, path):
    (tmp_path / ".git").symlink_to("config")
    assert verdict(str(tmp_path), {"file_path": path}, "stamp")["decision"] == "deny"


def test_doctor_names_the_billing_and_the_deletion_of_journals(home):
    billing, retention = Gemini().diagnose(home.env | {"GEMINI_API_KEY": "secret"})
    assert (billing.text, retention.level) == ("It bills a Gemini API key.", "warning")
    chosen = {"security.auth.selectedType": "oauth-personal", "general.sessionRetention.enabled": False}
    GeminiRig().settle(home.path, chosen)
    billing, retention = Gemini().diagnose(home.env | {"GEMINI_API_KEY": "secret"})
    assert "subscription" in billing.text
    assert retention.level == "ok"


def test_an_empty_git_folder_does_not_hide_an_untrusted_projects_variables(home):
    home.write(".gemini/.env", "NAME=value\n")
    (home.project / "part/.git").mkdir(parents=True)
    home.project /= "part"
    with pytest.raises(PisubError, match="pisub trust"):
        prepare(home)
