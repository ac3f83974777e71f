import pytest

from pisub.errors import PisubError
from pisub.profiles.prompts import find_prompt_file, find_template


def test_prompt_fills_a_template_and_lists_them_all(home):
    folder = home.config_dir / "prompts"
    home.write(folder / "a.md", "---\ndescription: Do: it\nargument-hint: [focus]\n---\nSee $1, ${2:-all}: $@\n")
    home.write(folder / "b.md", "\nFirst line\nSecond")
    home.write(folder / "broken.md", "---\ndescription: x")
    assert home.pisub("prompt", "a", "-v $(x)").stdout == "See -v $(x), all: -v $(x)\n"
    assert "no placeholder" in home.pisub("prompt", "b", "lost").stderr
    assert "Did you mean 'broken'" in home.pisub("prompt", "brokne", code=2).stderr
    listed = home.json("prompt")
    rows = [
        (each["name"], each["description"], each["argument_hint"])
        for each in listed["prompts"]
        if each["layer"] == "user"
    ]
    assert rows == [("a", "Do: it", "[focus]"), ("b", "First line", "")]
    assert [problem.partition(":")[0] for problem in listed["problems"]] == [str(folder / "broken.md")]


@pytest.mark.parametrize("suffix", [".md", ".toml"])
def test_an_untrusted_project_adds_names_and_shadows_none(active_home, suffix):
    home = active_home
    for path in (f"{home.config_dir}/prompts/mine", ".pisub/prompts/Mine", ".pisub/prompts/new"):
        home.write(path + suffix, "# text")
    mine, new = (find_prompt_file(name, suffix, home.project) for name in ("mine", "new"))
    assert (mine.layer, new.layer, new.trusted) == ("user", "project", False)
    assert "pisub trust" in mine.notices[0]
    home.pisub("trust")
    mine = find_prompt_file("mine", suffix, home.project)
    assert (mine.layer, mine.trusted, mine.notices) == ("project", True, ())


def test_an_untrusted_template_cannot_link_to_a_file_outside(active_home):
    link = active_home.write(".pisub/prompts/other.md", "x").with_name("leak.md")
    link.symlink_to(active_home.write(active_home.path / "notes", "private"))
    with pytest.raises(PisubError, match="outside the project"):
        find_template("leak", active_home.project)
