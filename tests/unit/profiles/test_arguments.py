import pytest

from pisub.errors import PisubError
from pisub.profiles.arguments import fill, split_arguments


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("$1|$2|$3|$4|$0|$01|$10", "a||c d|||a|"),
        ("$@|$ARGUMENTS|$ARGUMENTSX", "a  c d|a  c d|a  c dX"),
        ("${1:-x}|${2:-x}|${9:-x\ny}|${9:-}|${9:-$1}|${9:-{x}}", "a|x|x\ny||$1|{x}"),
        ("${@:-1}|${ARGUMENTS:-x}", "a  c d|a  c d"),
        ("${@:0}|${@:3}|${@:4}|${@:1:1}|${@:1:0}|${@:3:9}", "a  c d|c d||a||c d"),
        (r"\$1|$$1|$5.00", r"\a|$a|.00"),
        ("${1} ${@} ${ARGUMENTS} ${ARGUMENTS:2} ${1:2} $* $\u0661", None),
        ("${9:-never closed $1", "${9:-never closed a"),
        ("$" + "9" * 5000 + "|$" + "0" * 5000 + "1", "|a"),
    ],
    ids=range(9),
)
def test_placeholders_are_filled_as_pi_fills_them(template, filled):
    assert fill(template, ["a", "", "c d"]) == (template if filled is None else filled)


def test_defaults_apply_without_arguments():
    assert fill("${ARGUMENTS:-all} ${@:-1} $1.", []) == "all 1 ."


def test_an_argument_is_never_expanded_again():
    assert fill("$1 $2", ["$2", r"\1 ${@:1}"]) == r"$2 \1 ${@:1}"


def test_a_megabyte_of_unclosed_defaults_stays_as_it_is():
    template = "${1:-" * 200_000
    assert fill(template, ["a"]) == template


def test_a_template_that_would_grow_without_bound_is_refused():
    with pytest.raises(PisubError, match="shorter arguments"):
        fill("$@" * 100_000, ["x" * 100_000])


@pytest.mark.parametrize(
    ("typed", "arguments"),
    [
        ("a  b\nc", ["a", "b", "c"]),
        ('it\'s x="a b"', ["it's", 'x="a', 'b"']),
        ("\"a b\"c '' 'd e'", ["a bc", "", "d e"]),
        (r'"say \"hi\" \n"', [r'say "hi" \n']),
        ('"never closed', ['"never', "closed"]),
    ],
)
def test_a_quote_opens_only_at_the_start_of_an_argument(typed, arguments):
    assert split_arguments(typed) == arguments
