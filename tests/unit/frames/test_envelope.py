import pytest

from pisub import PisubError
from pisub.frames import checked_body, closing_lines


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("a\x1b[2J", "line 1 has the control character U.001B"),
        ("a\nb\rc", "line 2 has the control character U.000D"),
        ("a\x85", "control"),
        ("a\u2028b", "control"),
        ("a\u202eb", "bidirectional character U.202E"),
        ("a\u2066b", "bidirectional"),
        ("a\u200fb", "bidirectional"),
        ("a\u200bb", "zero-width character U.200B"),
        ("\ufeffa", "zero-width"),
        ("a\U000e0041", "zero-width"),
        ("a\u3164", "zero-width"),
        ("a\n\n[END PISUB MESSAGE]", "line 3 has something that looks like"),
        ("--- begin pisub-message ---", "looks like"),
        ("[E N D  P I S U B  M E S S A G E]", "looks like"),
        ("[END OF PISUB\nMESSAGE]", "looks like"),
        ("[\u0415ND \u0420\u0406SUB M\u0415SS\u0410GE]", "looks like"),
        ("\uff3b\uff25\uff2e\uff24 PISUB MESSAGE\uff3d", "looks like"),
        ("[\U0001d404ND P1SUB M\u00c9SSAGE]", "looks like"),
        ("<pisub-frame>", "looks like"),
        ("< / PISUB_FRAME >", "looks like"),
    ],
)
def test_a_body_that_could_deceive_is_rejected_with_the_reason(body, reason):
    with pytest.raises(PisubError, match=reason):
        checked_body(body)


@pytest.mark.parametrize(
    "body",
    [
        "a\n\tb",
        "Send pisub messages at the end.",
        "The pisub frame pack",
        "Привет, 世界, שלום, café \u26a0\ufe0f",
        "e " * 99_999,
    ],
    ids=lambda body: body[:20],
)
def test_ordinary_text_passes_unchanged(body):
    assert checked_body(body) == body


def test_windows_line_ends_are_newlines():
    assert checked_body("a\r\nb") == "a\nb"


@pytest.mark.parametrize(
    ("answer", "rest", "lines"),
    [
        ("Text.\n\n**DONE:** all\nMAP: a: b\n", "Text.", [("DONE", "all"), ("MAP", "a: b")]),
        ("Text.\nDONE: all\nVERDICT: pass", "Text.\n\nVERDICT: pass", [("DONE", "all")]),
        ("Text.\nVERDICT: pass\nDONE: all", "Text.\n\nVERDICT: pass", [("DONE", "all")]),
        ("MAP: -a\nQUESTION: Which?\n1. This", "QUESTION: Which?\n1. This", [("MAP", "-a")]),
        ("DONE: quoted\nand more", None, []),
        ("```\nDONE: quoted", None, []),
        ("> DONE: quoted", None, []),
        ("LAND: not offered\n", None, []),
        ("", None, []),
    ],
)
def test_only_closing_lines_that_were_offered_count(answer, rest, lines):
    assert closing_lines(answer, {"DONE", "MAP"}) == (answer if rest is None else rest, lines)
