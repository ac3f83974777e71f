import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pisub.agents.frontmatter import listed, split_front_matter
from pisub.errors import PisubError

KNOWN = ("name", "description", "tools", "model", "maxTurns")


def fields_of(head):
    return split_front_matter(f"---\n{head}\n---\nBody", KNOWN)[0]


@pytest.mark.parametrize(
    "head",
    [
        "description: x\ntools: Read, Grep",
        "description: Use it when: asked\ntools: [Read, Grep]",
        'description: Examples:\n<example>\nuser: "a"\nuser: "b"\n</example>\ntools:\n  - Read\n  - Grep',
        "description: a: b\n# a comment\ntools:\n- Read\n- Grep\nversion: 1",
        "description: 'never closed\ntools: Read, Grep # only these",
        "description: x\ntools:Read,Grep",
        "description: x\nTools : Read; Grep",
        "description: x\ntools: [Read, Grep",
        "description: x\ntools:\n\t- Read\n\t- Grep",
        "description: x\n\u200btools:\xa0Read,\xa0Grep",
        "description: x\n\x1b[32mtools: Read, Grep\x1b[0m",
        "  description: a: b\n  tools: Read, Grep",
        "base: &base {tools: [Read, Grep]}\n<<: *base",
    ],
)
def test_the_tools_survive_however_the_front_matter_is_written(head):
    assert listed(fields_of(head)["tools"]) == ["Read", "Grep"]


def test_a_description_keeps_the_lines_that_only_look_like_keys():
    fields = fields_of("description: Use it: often\nuser: hello\nmax_turns: 3\ntools: *")
    assert fields == {"description": "Use it: often\nuser: hello", "maxTurns": "3", "tools": "*"}


def test_values_stay_as_typed():
    assert fields_of("model: 5.10\nthinking: off\nname: ~\n# x") == {"model": "5.10", "thinking": "off", "name": ""}


def test_only_the_first_closing_line_counts():
    assert split_front_matter("\n--- \nname: a\n---\t\nOne\n---\nTwo\n", KNOWN) == ({"name": "a"}, "One\n---\nTwo")
    assert split_front_matter("Title\n---\nNote: text", KNOWN) == (None, "Title\n---\nNote: text")


def test_commas_inside_parentheses_do_not_split():
    assert listed("Read, Bash(a, b), 'Grep'") == ["Read", "Bash(a, b)", "Grep"]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("---\ntools: Read\nBody", "never ends"),
        ("```markdown\n---\ntools: Read\n---\n```", "not at the top"),
        ("---\ntools: Read\ntools: Write\n---", "tools twice"),
        ("---\ndescription: x\n  tools: Read\n---", "not indented"),
        ("---\ndescription: x\ntools = Read\n---", "key: value"),
        ("---\ndescription: x\ntools\uff1a Read\n---", "key: value"),
        (f"---\n{BOMB}---", "alias inside an anchor"),
        (f"---\na: &a [{'x,' * 2000}]\nb: [{'*a,' * 2000}]\n---", "expands"),
        (f"---\ntools: {'[' * 10_000}{']' * 10_000}\n---", "nested"),
        (f"---\nname: {'x' * 40_000}\n---", "longer than"),
    ],
    ids=range(10),
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(text, cause):
    with pytest.raises(PisubError, match=cause):
        split_front_matter(text, KNOWN)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.text("ab1 :#,-'\"[]{}*&!|>%@`", max_size=20))
def test_the_quick_reader_and_yaml_agree(value):
    head = f"description: {value}\ntools: Read"
    assert fields_of(head) == fields_of(f"# a comment needs YAML\n{head}")
    assert fields_of(head)["tools"] == "Read"
