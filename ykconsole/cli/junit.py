"""The results of policy tests, and their report in JUnit's XML."""

import re
from dataclasses import dataclass
from typing import Literal

from ykconsole.cli.options import printable

_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


@dataclass
class CaseResult:
    source: str
    line: int | None
    name: str
    status: Literal["passed", "failed", "error"]
    detail: str = ""
    seconds: float = 0

    @property
    def place(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


def format_junit(results: list[CaseResult]) -> bytes:
    """Return a report with one suite for each file."""
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    by_source: dict[str, list[CaseResult]] = {}
    for result in results:
        by_source.setdefault(_clean(result.source), []).append(result)
    report = Element("testsuites", _totals(results), name="ykconsole")
    for source, own in by_source.items():
        suite = SubElement(report, "testsuite", _totals(own), name=source)
        for result in own:
            place = {"classname": source, "file": source} | (
                {"line": str(result.line)} if result.line else {}
            )
            case = SubElement(
                suite, "testcase", place, name=_clean(result.name), time=f"{result.seconds:.4f}"
            )
            if result.status != "passed":
                detail, tag = _clean(result.detail), "failure" if result.status == "failed" else "error"
                SubElement(
                    case, tag, message=" ".join(detail.partition("\nWhy:")[0].split())[:300]
                ).text = detail
    indent(report)
    content: bytes = tostring(report, "utf-8", xml_declaration=True)
    return content + b"\n"


def _totals(results: list[CaseResult]) -> dict[str, str]:
    return {
        "tests": str(len(results)),
        "failures": str(sum(result.status == "failed" for result in results)),
        "errors": str(sum(result.status == "error" for result in results)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }


def _clean(text: str) -> str:
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", printable(text))
