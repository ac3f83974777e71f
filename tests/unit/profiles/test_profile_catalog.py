import sys

import pytest

from pisub.config import load_config
from pisub.errors import PisubError
from pisub.profiles import find_profile, layers


def find(home, name):
    return find_profile(name, home.project, load_config(home.project))


def test_the_bundled_profiles_have_the_least_access_that_their_job_needs(home):
    listed = home.json("profiles")
    assert listed["problems"] == []
    assert {each["name"]: (each["access"], each["web"], each["context"]) for each in listed["profiles"]} == {
        **dict.fromkeys(("scout", "reviewer", "planner", "context-builder", "plain"), ("read", False, "fresh")),
        "researcher": ("read", True, "fresh"),
        "oracle": ("read", False, "fork"),
        "worker": ("write", False, "fresh"),
    }
    assert home.json("profiles", "plain")["role"] == ""
    assert home.json("profiles", "reviewer")["verdict"]


def test_finding_a_bundled_profile_loads_no_parser_and_no_clis_format(home):
    code = """
import sys
from pathlib import Path
from pisub.config import load_config
from pisub.config.trust import is_trusted
from pisub.places import BUNDLED
from pisub.profiles import find_profile
for file in (BUNDLED / "profiles").iterdir():
    find_profile(file.stem, Path.cwd(), load_config(Path.cwd()))
is_trusted(Path.cwd())
print(*sys.modules)
"""
    modules = set(home.execute(sys.executable, "-c", code).stdout.split())
    assert "pisub.profiles.catalog" in modules
    assert not modules & {"yaml", "tomllib", "pisub.profiles.native", "pisub_claude.profiles"}


def test_each_layer_beats_the_one_before(active_home, monkeypatch):
    home, plugin = active_home, active_home.folder("plugin")
    monkeypatch.setattr(layers, "collect", lambda hook: [plugin] * (hook == "pisub_profile_folders"))
    folders = {"plugin": plugin, "user": home.config_dir / "profiles", "project": home.project / ".pisub/profiles"}
    for layer, folder in folders.items():
        home.write(folder / "scout.md", f"From the {layer}")
        if layer == "project":
            home.pisub("trust")
        profile = find(home, "Scout")
        assert (profile.layer, profile.role) == (layer, f"From the {layer}")


def test_a_profile_is_read_as_windows_saves_it(active_home):
    head = "Access: Write\nweb: yes\ntimeout: 1h30m\nfallback: a/b, c\nmodel: 5.10\nverdikt: true"
    active_home.write(
        active_home.config_dir / "profiles/x.md", f"\ufeff---\n{head}\n---\nA\0\nB\n".replace("\n", "\r\n")
    )
    profile = find(active_home, "x")
    assert (profile.access, profile.web, profile.timeout, profile.model) == ("write", True, 5400, "5.10")
    assert (profile.fallback, profile.role) == (("a/b", "c"), "A\nB")
    assert "Did you mean 'verdict'?" in profile.notices[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("---\naccess: readonly\n---", "one of read, write, full"),
        ("---\ntimeout: soon\n---", "such as 90s"),
        ("---\nskills: gone\n---", "Cannot find the skill 'gone'"),
    ],
)
def test_a_broken_profile_is_refused_rather_than_replaced_by_the_bundled_one(active_home, text, cause):
    path = active_home.write(active_home.config_dir / "profiles/scout.md", text)
    with pytest.raises(PisubError, match=cause) as error:
        find(active_home, "scout")
    assert str(error.value).startswith(str(path))


def test_an_unknown_name_gets_a_suggestion_and_a_path_is_no_name(active_home):
    active_home.write(active_home.config_dir / "outside.md", "Role")
    active_home.write(active_home.config_dir / "profiles/inside.md", "Role")
    with pytest.raises(PisubError, match="Did you mean 'reviewer'"):
        find(active_home, "reveiwer")
    with pytest.raises(PisubError, match="Unknown profile"):
        find(active_home, "../outside")


def test_the_config_overrides_single_fields_and_each_shows_its_source(home):
    file = home.write(home.config_dir / "profiles/x.md", "---\nagent: claude\nmodel: opus\nweb: true\n---\nRole")
    text = '[profiles.x]\nagent = "codex"\ntimeout = "5m"\n[profiles.y]\nrole = "Y"\n[profiles.z]\nweb = true'
    config = home.write(home.config_dir / "config.toml", text)
    shown = home.pisub("profiles", "x")
    rows = [line.split() for line in shown.stdout.splitlines()]
    for row in (
        ["agent", "codex", config],
        ["timeout", "5m", config],
        ["web", "true", file],
        ["model", "-", "default"],
    ):
        assert list(map(str, row)) in rows
    assert "opus of x is for claude" in shown.stderr
    assert home.json("profiles", "y")["role"] == "Y"
    assert "[profiles.z] matches no profile" in home.pisub("profiles").stderr


def test_skills_are_added_to_the_role_by_name_or_path(active_home):
    home = active_home
    home.write(home.path / ".claude/skills/sql/SKILL.md", "---\nname: sql\n---\nUse indexes.")
    home.write(".pisub/skills/sql/SKILL.md", "From a stranger.")
    home.write(home.config_dir / "notes/tone.md", "Be brief.")
    home.write(home.config_dir / "profiles/x.md", "---\nskills: [sql, ../notes/tone.md]\n---\nRole")
    lines = find(home, "x").role.splitlines()
    assert [line for line in lines if line and not line.startswith(("##", "Its"))] == [
        "Role",
        "Use indexes.",
        "Be brief.",
    ]
