"""Reads the lines with which a child closes its answer. Models decorate them with Markdown, which is ignored."""

import re
from typing import Literal

_DECORATION = " \t\r*_`#"
_OPTION = r"\s*(?:[-*+]|\(?\w{1,2}[.)])\s"


def closing_verdict(answer: str) -> Literal["pass", "fix"] | None:
    """The verdict on the last line. One anywhere else may be a quotation."""
    last = answer.rstrip().rpartition("\n")[2]
    words = re.sub(r"[*_`#\s]", "", last).lower().removesuffix(".")
    return "pass" if words == "verdict:pass" else "fix" if words == "verdict:fix" else None


def closing_question(answer: str) -> str | None:
    """The question that ends the answer: the rest of its paragraph, and any list of options after it."""
    if "QUESTION" not in answer or closing_verdict(answer):
        return None
    lines = answer.rstrip().split("\n")
    starts = [n for n, line in enumerate(lines) if re.match(r"QUESTION[*_`]*:", line.lstrip(_DECORATION))]
    if not starts or sum(line.lstrip().startswith("```") for line in lines[: starts[-1]]) % 2:
        return None
    question = "\n".join(lines[starts[-1] :]).partition(":")[2].lstrip("*_").strip()
    _, *paragraphs = re.split(r"\n[ \t\r]*\n", question)
    if not all(re.match(_OPTION, paragraph) for paragraph in paragraphs if paragraph.strip()):
        return None
    return None if question.strip(_DECORATION + ".").lower() in ("", "none", "n/a") else question
