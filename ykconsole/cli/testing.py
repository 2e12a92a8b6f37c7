"""`ykconsole test`, which runs policy tests offline, and the files that `explain` saves for it."""

import codecs
import functools
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ykconsole.cli import options
from ykconsole.cli.junit import CaseResult, format_junit
from ykconsole.cli.options import option
from ykconsole.cli.startup import checked_environment

if TYPE_CHECKING:
    from ykconsole.engine.forecast.explain import Forecaster
    from ykconsole.engine.policy_tests.cases import Case
    from ykconsole.engine.yaml.manifests import Manifest

_UTF16_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@click.command("test")
@options.files
@option(
    "--policy", multiple=True, required=True, type=options.FILE, help="Files that `apply` reads, in order."
)
@option("--junit", type=click.Path(dir_okay=False), metavar="FILE", help="Also write a JUnit XML report.")
def run_tests(files: tuple[str, ...], policy: tuple[str, ...], junit: str | None) -> None:
    """Run the cases in files of kind PolicyTest, offline. Exits with 1 if any does not pass."""
    sources = options.read_files([*files, *policy])
    results = []
    for result in _results(files, sources[: len(files)], sources[len(files) :]):
        results.append(result)
        if result.status != "passed":
            indented = "".join(f"  {line}\n" for line in result.detail.split("\n"))
            label = "FAIL" if result.status == "failed" else "ERROR"
            click.echo(options.printable(f"{label} {result.place}: {result.name}\n{indented}"))
    counts = Counter(result.status for result in results)
    if counts["failed"]:
        click.echo("Lines with - are expected, and lines with + are what the policy does.")
    errors = f", {counts['error']:,} could not run" if counts["error"] else ""
    click.echo(f"{counts['passed']:,} passed, {counts['failed']:,} failed{errors}.")
    if junit:
        _write(junit, format_junit(results), "wb")
    if counts["passed"] < len(results):
        raise click.exceptions.Exit(1)


def _results(
    files: tuple[str, ...], tests: list[tuple[str, bytes]], policies: list[tuple[str, bytes]]
) -> Iterator[CaseResult]:
    from ykconsole.engine.forecast.cluster import ClusterView
    from ykconsole.engine.forecast.explain import Forecaster
    from ykconsole.engine.policy.document import Policy
    from ykconsole.engine.policy.files import apply_files
    from ykconsole.engine.policy_tests.cases import read_cases
    from ykconsole.engine.problems import Invalid

    try:
        policy, warnings = apply_files(Policy(), policies)
    except Invalid as error:
        source = error.problems[0].source or policies[0][0]
        yield CaseResult(source, None, "the policy is not valid", "error", str(error))
        return
    options.warn(warnings)
    if policy.scheduler is None:
        options.warn(
            [
                "the policy has no queues, so placement, access and quotas are not checked. "
                "`runs` then means only that the pod is admitted"
            ]
        )
    runner = _Runner(Forecaster(policy, 0, ClusterView(checked_environment().deployment)))
    for file, (source, content) in zip(files, tests, strict=True):
        try:
            cases = read_cases(source, content)
        except Invalid as error:
            yield CaseResult(source, None, "the file is not valid", "error", str(error))
        else:
            yield from (runner.run(case, Path(file).parent) for case in cases)


class _Runner:
    def __init__(self, forecaster: "Forecaster") -> None:
        self._forecaster = forecaster
        self._read = functools.lru_cache(maxsize=64)(_read_workload)

    def run(self, case: "Case", folder: Path) -> CaseResult:
        from ykconsole.engine.policy_tests.checking import describe, differences
        from ykconsole.engine.problems import Invalid

        spec, started = case.spec, time.perf_counter()
        result = CaseResult(case.source, case.line, spec.name, "passed")
        try:
            manifests = case.inline or self._read(folder / spec.file)
            explanation = self._forecaster.explain(manifests, spec.user, spec.groups, spec.namespace)
            if found := differences(spec.expect, explanation):
                result.status, result.detail = "failed", describe(found)
        except Invalid as error:
            result.status, result.detail = "error", str(error)
        except OSError as error:
            result.status, result.detail = "error", f"cannot read {folder / spec.file}: {error.strerror}"
        result.seconds = time.perf_counter() - started
        return result


def _read_workload(path: Path) -> "list[Manifest]":
    from ykconsole.engine.yaml.manifests import MAX_OBJECT_BYTES, read_workload

    with path.open("rb") as file:
        return read_workload(click.format_filename(path), file.read(MAX_OBJECT_BYTES + 1))


def save_case(case: bytes, file: str) -> None:
    """Write the case to a new file, or add it to a file of cases."""
    from ykconsole.engine.policy_tests.cases import read_cases
    from ykconsole.engine.problems import Invalid

    if file == "-":
        click.echo(case, nl=False)
        return
    name = options.display_name(file)
    if Path(file).is_file() and (existing := options.read_files([file])[0][1]).strip():
        encoding = _UTF16_ENCODINGS.get(existing[:2], "utf-8")
        text = existing.decode(encoding, "replace")
        added = ("---\n" if text.endswith("\n") else "\n---\n") + case.decode()
        case = (added.replace("\n", "\r\n") if "\r\n" in text else added).encode(encoding)
        try:
            read_cases(name, existing + case)
        except Invalid as error:
            raise click.ClickException(options.printable(f"cannot add a case to {name}:\n{error}")) from None
    _write(file, case, "ab")
    click.echo(f"Saved the case in {name}.", err=True)


def _write(file: str, content: bytes, mode: str) -> None:
    try:
        # If a file stands in the folder's place, opening says so more clearly.
        with suppress(FileExistsError):
            Path(file).parent.mkdir(parents=True, exist_ok=True)
        with Path(file).open(mode) as stream:
            stream.write(content)
    except OSError as error:
        raise click.ClickException(f"cannot write {options.display_name(file)}: {error.strerror}") from None


COMMANDS = [run_tests]
