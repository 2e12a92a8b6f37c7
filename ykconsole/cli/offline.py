"""Commands that can run with no database, cluster or Django."""

from typing import TYPE_CHECKING

import click

from ykconsole.cli import options, testing
from ykconsole.cli.connection import connect, refuse_server_when_offline, target_options
from ykconsole.cli.options import option
from ykconsole.cli.startup import checked_environment

if TYPE_CHECKING:
    from ykconsole.engine.forecast.explain import Explanation, Part


@click.command()
@options.files
def validate(files: tuple[str, ...]) -> None:
    """Check files that `apply` reads, offline. Exits with 1 if they cannot be used."""
    from ykconsole.engine.policy.document import Policy
    from ykconsole.engine.policy.files import apply_files

    _, warnings = apply_files(Policy(), options.read_files(files))
    options.warn(warnings)
    click.echo("Valid.")


@click.command()
@click.argument("file", type=options.FILE)
@option("--policy", multiple=True, type=options.FILE, help="Work offline, from these files in order.")
@option("--draft", is_flag=True, help="Use your own open change instead of the published policy.")
@options.change
@option("--user", default="", help="Who submits it. By default an exported object's owner, or `user`.")
@option("--group", multiple=True, help="A group of that user.")
@option(
    "-n",
    "--pod-namespace",
    type=options.namespace_name,
    metavar="NAME",
    help="Where it is submitted, if FILE does not say.",
)
@option(
    "--save-case",
    type=click.Path(dir_okay=False, allow_dash=True),
    metavar="FILE",
    help="Add the input to FILE as a case for `ykconsole test`. With -, print only the case.",
)
@option("--case-name", default="", metavar="NAME", help="For --save-case.")
@options.output
@target_options
def explain(
    file: str,
    policy: tuple[str, ...],
    draft: bool,
    change: int | None,
    user: str,
    group: tuple[str, ...],
    pod_namespace: str | None,
    save_case: str | None,
    case_name: str,
    output: str,
) -> None:
    """Show what would happen to the pods and workloads in FILE.

    FILE may also hold their Namespace, LimitRanges, ResourceQuotas and PriorityClasses.
    Without --policy, the cluster's are used.
    """
    import msgspec

    from ykconsole.engine.forecast import explain as engine
    from ykconsole.engine.policy_tests.saving import as_case
    from ykconsole.engine.yaml.manifests import read_workload

    if policy and (draft or change):
        raise click.UsageError(f"give --policy or {'--draft' if draft else '--change'}, not both")
    if case_name and not save_case:
        raise click.UsageError("--case-name needs --save-case")
    subject, *sources = options.read_files([file, *policy])
    namespace = pod_namespace or ""
    if sources:
        refuse_server_when_offline()
        from ykconsole.engine.forecast.cluster import ClusterView
        from ykconsole.engine.policy.document import Policy
        from ykconsole.engine.policy.files import apply_files

        manifests = read_workload(*subject)
        file_policy, warnings = apply_files(Policy(), sources)
        options.warn(warnings)
        cluster = ClusterView(checked_environment().deployment)
        explanation = engine.explain(manifests, file_policy, 0, cluster, user, group, namespace)
        if save_case:
            case = as_case(manifests, file_policy, cluster, user, group, namespace, case_name).encode()
        body = msgspec.json.encode(explanation)
    else:
        console = connect()
        query: dict[str, object] = {
            "user": user,
            "group": group,
            "namespace": namespace,
            "policy": draft and "draft",
        }
        query["change"] = change
        body = console.fetch("POST", "explain", query, files=[subject])
        explanation = console.decode(body, engine.Explanation)
        if save_case:
            query["name"] = case_name
            case = console.fetch("POST", "explain/case", query, files=[subject], accept="application/yaml")
    if save_case:
        testing.save_case(case, save_case)
    if save_case == "-":
        return
    if output == "json":
        options.echo_json(body)
    else:
        click.echo(options.printable(_format_explanation(explanation)))


def _format_explanation(explanation: "Explanation") -> str:
    first, *others = explanation.parts
    if not others:
        return _format_part(first, explanation.warnings)
    sections = [
        f"== {part.name}\n{_format_part(part, explanation.warnings if part is first else part.warnings)}"
        for part in explanation.parts
    ]
    return "\n\n".join([*sections, f"Outcome of all {len(sections)} parts: {explanation.outcome}"])


def _format_part(part: "Part", warnings: list[str]) -> str:
    import difflib

    import yaml

    width = max((len(step.stage) for step in part.steps), default=0)
    lines = [
        f"{step.stage:<{width}}  {f'[{step.container}] ' if step.container else ''}{step.message}"
        for step in part.steps
    ]
    before, after = (yaml.safe_dump(pod).splitlines() for pod in (part.submitted, part.pod))
    if changes := list(difflib.unified_diff(before, after, "submitted", "stored", lineterm="")):
        lines += ["", *changes]
    lines += ["", *(f"Warning: {warning}" for warning in warnings if warning != part.reason)]
    if not part.allowed:
        lines.append(f"Refused: {part.refusal}")
    else:
        lines.append(f"Allowed, in queue {part.queue}" if part.queue else "Allowed, in no queue")
        lines += (f"Not checked: {text}" for text in part.unchecked)
    pods = f" ({part.replicas} pods)" if part.replicas > 1 else ""
    why = f". {part.reason}" if part.allowed and part.reason else ""
    return "\n".join([*lines, f"Outcome{pods}: {part.outcome}{why}"])


COMMANDS = [validate, explain]
