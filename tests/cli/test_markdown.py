"""The comment for a pull request, read by a CommonMark parser."""

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.cli.test_commands import run
from tests.support.product import policy
from ykconsole.cli.markdown import format_comparison
from ykconsole.clients.console_replies import Comparison
from ykconsole.engine.problems import Problem

PIECES = ["```", "````", "~~~", "\n", "\r", " ", "\x85", "</pre>", "<img src=x>", "@team", "# a", "[a](b)"]


def comment_with(text):
    return format_comparison(
        Comparison(1, "", True, text, "safe", text, True, [text], [Problem("", text)] * 9)
    )


def outside_code(comment):
    return [
        (token.type, "" if token.type == "fence" else token.content) for token in MarkdownIt().parse(comment)
    ]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_users_text_stays_in_its_code_block(text):
    assert outside_code(comment_with(text)) == outside_code(comment_with("plain"))


def test_a_huge_change_fits_in_a_comment_and_says_what_is_left_out():
    for line in "😀" * 900, "`" * 70_000, "\x1b" * 400, "a":
        comment = comment_with(f"{line}\n" * (70_000 // len(line) + 100))
        assert len(comment.encode()) < 60_000
        assert outside_code(comment)[-2][1].startswith("Lines left out: ")


def test_it_has_the_verdict_the_diff_and_who_may_publish(db):
    wanted = policy(identity={"bypassAuth": True})
    tokens = MarkdownIt().parse(run("diff", "-", "-o", "markdown", input=wanted).stdout)
    impact, admin_only, *_, diff = (token for token in tokens if token.type == "fence")
    assert (tokens[1].content, admin_only.content) == (
        "ykconsole: the verdict is unknown",
        "identity.bypassAuth\n",
    )
    assert ("no cluster" in impact.content, diff.info, "+    bypassAuth: true" in diff.content) == (
        True,
        "diff",
        True,
    )
