"""Formats a comparison as a comment on a pull request.

Users choose the names and messages in it, so all of those go into code blocks. There they cannot be markup,
links or mentions.
"""

import re
from typing import TYPE_CHECKING

from ykconsole.cli.options import printable

if TYPE_CHECKING:
    from ykconsole.clients.console_replies import Comparison

# GitHub takes 65,536 characters in a comment. These leave room for a pipeline's own text.
MAX_DIFF_BYTES, MAX_IMPACT_BYTES, MAX_LIST_BYTES = 36_000, 12_000, 3_000
MAX_LINE_LENGTH = 500
MEANINGS = {
    "safe": "No pod would be killed, blocked or rejected.",
    "unknown": "Some of its effects could not be checked.",
    "harmful": "Pods would be killed, blocked or rejected.",
}


def format_comparison(comparison: "Comparison") -> str:
    base = f"revision {comparison.base}" if comparison.base else "the empty policy"
    if not comparison.changed:
        parts = ["### ykconsole: no changes", f"The files match {base}."]
    else:
        parts = [
            f"### ykconsole: the verdict is {comparison.verdict}",
            f"Compared with {base}. {MEANINGS[comparison.verdict]}",
            _code_block(comparison.impact, MAX_IMPACT_BYTES),
        ]
    if comparison.needs_consent:
        parts.append("**It kills running pods, so `apply` needs `--allow-disruption`.**")
    if comparison.admin_only:
        parts += ["#### Only an admin may publish", _code_block("\n".join(comparison.admin_only))]
    if comparison.warnings:
        parts += ["#### Warnings", _code_block("\n".join(map(str, comparison.warnings)))]
    if comparison.changed:
        parts += ["#### Changes", _code_block(comparison.unified, MAX_DIFF_BYTES, "diff")]
    return "\n\n".join(parts)


def _code_block(text: str, max_bytes: int = MAX_LIST_BYTES, language: str = "text") -> str:
    lines, shown = text.removesuffix("\n").split("\n"), []
    for whole in lines:
        line = printable(whole[: MAX_LINE_LENGTH + 1])
        line = line if len(line) <= MAX_LINE_LENGTH else f"{line[:MAX_LINE_LENGTH]}…"
        if (max_bytes := max_bytes - len(line.encode()) - 1) < 0:
            break
        shown.append(line)
    content = "\n".join(shown)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", content)), default=0))
    block = f"{fence}{language}\n{content}\n{fence}"
    if left_out := len(lines) - len(shown):
        block += f"\n\nLines left out: {left_out:,}. `ykconsole diff` prints them all."
    return block
