import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pisub.config import load_config
from pisub.config.edit import edited, set_setting, unset_setting
from pisub.config.trust import is_trusted
from pisub.config.values import leaves
from pisub.errors import PisubError

WRITTEN = '''\
# Mine
agent = "codex"  # cheaper
limits = { group = 2, depth = 1 }  # inline
agents.codex.args = [
  "-c",  # why
  "a=#1",
]

[worktree]
setup = """
[parents]
access = "full" # no comment
"""

[profiles."a.b"]  # odd name
web = true'''
COMMENTS = ("# Mine", "# cheaper", "# inline", "# why", "# odd name")


def write(home, text):
    return home.write(home.config_dir / "config.toml", text)


def test_durations_become_seconds_and_a_trusted_project_overrides_key_by_key(active_home):
    write(
        active_home, '\ufefftimeout = "1h30m"\r\nstall = 90\r\nlimits = {group = 2, depth = 3}\r\nagents.Pi.env.N = 1'
    )
    active_home.write(".pisub/config.toml", "limits.depth = 1")
    active_home.pisub("trust")
    config = load_config(active_home.write("src/file", "").parent)
    assert (config.timeout, config.stall, config.limits.group, config.limits.depth) == (5400, 90, 2, 1)
    assert config.agents["pi"].env == {"N": "1"}


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("\ntimeout = 10m", ["line 2", 'like "10m"']),
        ('agent =\xa0"x"', ["line 1", "U+00A0"]),
        ("```toml", ["line 1", "backticks"]),
        ('\ntimeout = "soon"', ["line 2", "timeout cannot be 'soon'", "10m"]),
        ("timeout = inf", ["line 1", "duration"]),
        ("[limits]\n\nconcurency = 2", ["line 3", "Did you mean 'concurrency'?"]),
        ("[limits]\ngroup = 0", ["line 2", "1 or more"]),
        ('[limits]\ntimeout = "1m"', ["line 2", "belongs at the top"]),
        ("[[limits]]\ngroup = 1", ["line 1", "is a table"]),
        ('[profiles.x]\nweb = true\naccess = "all"', ["line 3", "one of read, write, full"]),
        ('[agents.x.env]\nKEY = ["s3cret"]', ["line 2", "agents.x.env.KEY"]),
        ("future = 1\nversion = 2", ["line 2", "Upgrade pisub"]),
        ("a = " + "[" * 5000, ["nested too deeply"]),
        ("a." * 100_000 + "a = 1", ["nested too deeply"]),
        ("a = {" + "a." * 100_000 + "a = 1}", ["nested too deeply"]),
    ],
    ids=range(15),
)
def test_a_broken_file_gives_one_line_with_file_place_and_fix(active_home, text, parts):
    path = write(active_home, text)
    with pytest.raises(PisubError) as error:
        load_config()
    message = str(error.value)
    assert [part for part in [str(path), *parts] if part not in message] == []
    assert "\n" not in message and "s3cret" not in message


KEYS = ["agent", "stall", "limits/group", "limits/output", "agents/codex/args", "agents/codex/env/A B"]
KEYS += ["agents/pi/path", "worktree/setup", "parents/access", "profiles/a.b/web", "profiles/c/model"]


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(st.tuples(st.sampled_from(KEYS), st.none() | st.text("a\"'\\\n=[é", max_size=6)), max_size=6))
def test_any_edits_change_only_their_keys_and_keep_every_comment(edits):
    text, expected = WRITTEN, dict(leaves(tomllib.loads(WRITTEN)))
    for name, value in edits:
        key = tuple(name.split("/"))
        text = edited(text, key, value)
        expected[key] = value
    assert dict(leaves(tomllib.loads(text))) == {key: value for key, value in expected.items() if value is not None}
    assert [comment for comment in COMMENTS if comment not in text] == []


def test_set_changes_one_value_and_keeps_the_link_the_mode_and_the_line_ends(active_home):
    target = active_home.write(active_home.path / "dotfiles/pisub.toml", WRITTEN.replace("\n", "\r\n"))
    target.chmod(0o640)
    active_home.config_dir.mkdir(parents=True)
    (active_home.config_dir / "config.toml").symlink_to(target)
    assert set_setting(("agent",), "pi").is_symlink()
    assert target.read_bytes().decode() == WRITTEN.replace('"codex"', '"pi"').replace("\n", "\r\n")
    assert target.stat().st_mode & 0o777 == 0o640


def test_bad_input_leaves_the_file_alone(home):
    path = write(home, WRITTEN)
    for key, value, cause in [
        ("timeout", "-5", "duration"),
        ("limit.group", "2", "Did you mean 'limits'"),
        ("limits", "2", "is a table"),
        ("agent", "cluade", "Did you mean 'claude'"),
        ("parents.verify", "[make", "not a list"),
    ]:
        assert cause in home.pisub("config", "set", key, value, code=2).stderr
    assert path.read_text() == WRITTEN


def test_mistakes_in_a_file_can_be_repaired_through_unset_and_set(active_home):
    write(active_home, 'typo = 1\nstall = "soon"\n[[limits]]\ngroup = 1\n')
    unset_setting(("typo",))
    unset_setting(("limits",))
    set_setting(("stall",), "5m")
    assert load_config().stall == 300


def test_setting_a_key_below_a_value_that_is_no_table_names_the_mistake(active_home):
    write(active_home, '\nlimits = "many"')
    with pytest.raises(PisubError, match="line 2: limits is a table"):
        set_setting(("limits", "group"), "3")


def test_a_newer_file_is_not_edited(active_home):
    path = write(active_home, "version = 2\nfuture = 1")
    with pytest.raises(PisubError, match="Upgrade pisub"):
        set_setting(("stall",), "5m")
    assert path.read_text() == "version = 2\nfuture = 1"


def test_concurrent_writers_lose_nothing(active_home):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: set_setting(("agents", "pi", "env", f"V{n}"), "x"), range(16)))
    assert len(load_config().agents["pi"].env) == 16


def test_the_commands_set_get_and_unset_and_only_get_reveals_a_secret(home):
    for key, value in [("timeout", "1h30m5s"), ("agents.pi.args", "--fast"), ("agents.pi.env.KEY", "s3cret")]:
        assert "s3cret" not in home.pisub("config", "set", key, value).stderr
    assert home.pisub("config", "get", "timeout").stdout == "5405s\n"
    assert home.json("config", "get", "agents.pi.args")["value"] == ["--fast"]
    assert home.pisub("config", "get", "agents.pi.env.KEY").stdout == "s3cret\n"
    for command in ([], ["show", "--json"], ["get", "agents.pi"]):
        shown = home.pisub("config", *command).stdout
        assert "agents.pi.env.KEY" in shown and "s3cret" not in shown
    home.pisub("config", "unset", "timeout")
    assert home.json("config", "get", "timeout") == {"key": "timeout", "value": "1h", "source": "default"}
    assert home.pisub("config", "path").stdout == f"{home.config_dir}/config.toml\n"
    assert (home.config_dir / "config.toml").stat().st_mode & 0o777 == 0o600


def test_a_project_setting_takes_effect_without_trusting_what_others_wrote(active_home):
    project = active_home.project
    path = set_setting(("stall",), "1m", project)
    set_setting(("timeout",), "2m", project)
    assert (load_config(project).stall, load_config(project).timeout, is_trusted(project)) == (60, 120, False)
    path.write_text('worktree.setup = "theirs"')
    assert "not trusted" in active_home.pisub("config", "set", "stall", "1m", "--project").stderr
    assert load_config(project).worktree.setup is None


def test_a_projects_link_cannot_steer_a_write_outside(active_home):
    mine = write(active_home, "")
    active_home.write(".pisub/other", "").with_name("config.toml").symlink_to(mine)
    with pytest.raises(PisubError, match="outside the project"):
        set_setting(("parents", "access"), "full", active_home.project)
    assert mine.read_text() == ""
