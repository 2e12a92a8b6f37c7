"""The files that `apply` reads, and the one that `export` writes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from ykconsole.engine.k8s.objects import PartialObject
from ykconsole.engine.policy import helm_values, published, resource_overrides, upstream
from ykconsole.engine.policy.document import (
    API_VERSION,
    OverrideSpec,
    Policy,
    PolicyFile,
    canonical_policy,
    to_data,
)
from ykconsole.engine.policy.effective import without_temporary
from ykconsole.engine.policy.validation import check_policy, check_policy_without_queues, check_queues
from ykconsole.engine.problems import Invalid, Problem, raise_on_errors
from ykconsole.engine.queues import configmaps
from ykconsole.engine.queues.text import decode_queues, drop_follow_on_problems, parse_and_check
from ykconsole.engine.yaml.decoding import decode
from ykconsole.engine.yaml.encoding import dump
from ykconsole.engine.yaml.manifests import Manifest, read_manifests, with_source
from ykconsole.engine.yaml.nodes import MAX_BYTES, Budget, Unsupported, child

# Each is validated on its own, within limits of its own.
MAX_APPLIED_DOCUMENTS = 20
MAX_NAMED_KINDS = 8
SUPPORTED_INPUTS = (
    "a Policy, a queues.yaml, YuniKorn's ConfigMaps or Helm values, "
    "a ClusterResourceOverride or its configuration, or a ResourceOverride"
)
# Where OpenShift's operator keeps its webhook's configuration.
CRO_CONFIGMAP_KEY = "configuration.yaml"
YUNIKORN_CONFIGMAPS = (configmaps.DEFAULTS, configmaps.CONFIGS)
_POLICY_KINDS = ("", "Policy", "ConfigMap", "ClusterResourceOverride", "ClusterResourceOverrideConfig")


class ImportResult(NamedTuple):
    policy: Policy
    warnings: list[Problem]


def apply_files(base: Policy, files: Iterable[tuple[str, str | bytes]]) -> ImportResult:
    """Return `base` with each (name, content) file applied in order.

    Raises Invalid with all the errors of all the files.
    """
    manifests, unreadable, budget = [], [], Budget()
    for name, content in files:
        try:
            manifests += read_manifests(name, content, budget)
        except Invalid as error:
            unreadable += error.problems
    return _Importer(base, unreadable, budget).run(manifests)


def to_yaml(policy: Policy) -> str:
    return dump(to_data(policy))


class _ConfigMap(PartialObject):
    data: dict[str, str] = {}
    binary_data: dict[str, str] = {}


def _read_configmap(manifest: Manifest) -> configmaps.ConfigMap:
    content = manifest.read(_ConfigMap)
    return {"data": content.data, "binaryData": content.binary_data}


def _ignored_queue_keys(content: configmaps.ConfigMap, wanted: str) -> list[str]:
    """Return the keys that look like a queue document, but have the wrong name or cannot be unpacked."""
    packed = configmaps.flatten({"binaryData": content["binaryData"]})
    ignored = [key for key in content["data"] if key != wanted]
    ignored += (
        key
        for key in content["binaryData"]
        if configmaps.data_key_of(key) != wanted or not packed.get(wanted)
    )
    return [key for key in ignored if ".yaml" in key.lower() or ".yml" in key.lower()]


def _group_manifests(manifests: list[Manifest]) -> list[list[Manifest]]:
    """Split the manifests into groups that are applied one after another.

    YuniKorn's two ConfigMaps form one group if there are only unrelated ConfigMaps between them. Every other
    manifest is a group of its own.
    """
    groups: list[list[Manifest]] = []
    open_group: list[Manifest] = []
    for manifest in manifests:
        name = _yunikorn_configmap_name(manifest)
        if name and open_group and _yunikorn_configmap_name(open_group[0]) != name:
            open_group.append(manifest)
            open_group = []
            continue
        groups.append([manifest])
        if name:
            open_group = groups[-1]
        elif manifest.kind != "ConfigMap" or manifest.name == published.POLICY_CONFIGMAP:
            open_group = []
    return groups


def _yunikorn_configmap_name(manifest: Manifest) -> str:
    """Return which of YuniKorn's ConfigMaps the manifest is or renders, or ""."""
    if helm_values.are_values(manifest):
        return configmaps.DEFAULTS
    return manifest.name if manifest.kind == "ConfigMap" and manifest.name in YUNIKORN_CONFIGMAPS else ""


def _read_yunikorn_configmap(manifest: Manifest) -> tuple[configmaps.ConfigMap, dict[str, str]]:
    """Return the ConfigMap, and the path of each key that the file does not have under `data`."""
    if manifest.kind:
        return _read_configmap(manifest), {}
    settings = helm_values.read_defaults(manifest)
    data = {key: setting.value for key, setting in settings.items()}
    return {"data": data, "binaryData": {}}, {key: setting.path for key, setting in settings.items()}


def _is_unrelated(manifest: Manifest) -> bool:
    """Return whether the object is of a kind that cannot hold policy, such as a chart's Deployment."""
    version = child(manifest.node, "apiVersion")
    group = str(version.value).partition("/")[0] if version else ""
    if manifest.kind == resource_overrides.KIND:
        return group not in ("", resource_overrides.GROUP)  # other projects have a kind of this name
    # In our own group, an unknown kind is a typing mistake.
    return manifest.kind not in _POLICY_KINDS and group != API_VERSION.partition("/")[0]


def _cannot_apply(manifest: Manifest) -> Problem:
    return manifest.problem(f"cannot apply a {manifest.kind[:60]}: expected {SUPPORTED_INPUTS}", "kind")


def _describe_left_out(manifests: list[Manifest]) -> Problem:
    names = list(
        dict.fromkeys(
            f"ConfigMap {each.name[:60]}" if each.kind == "ConfigMap" else each.kind[:60]
            for each in manifests
        )
    )
    listed = ", ".join(names[:MAX_NAMED_KINDS]) + (" and others" if len(names) > MAX_NAMED_KINDS else "")
    message = f"{len(manifests):,} objects hold no policy, and are left out: {listed}"
    if len(manifests) == 1:
        message = f"{listed} holds no policy, and is left out"
    return manifests[0].with_location([Problem("", message, "warning")])[0]


class _Importer:
    def __init__(self, base: Policy, problems: list[Problem], budget: Budget) -> None:
        self.policy, self.problems, self.budget = base, problems, budget
        self.unpacked_bytes = 0
        self.applied: list[Manifest] = []
        self.left_out: dict[str, list[Manifest]] = defaultdict(list)  # by file
        # Added together at the end, because their order comes from their names.
        self.namespaced_overrides: list[OverrideSpec] = []

    def run(self, manifests: list[Manifest]) -> ImportResult:
        related: list[Manifest] = []
        for manifest in manifests:
            (self.left_out[manifest.source] if _is_unrelated(manifest) else related).append(manifest)
        for group in _group_manifests(related):
            if self.budget.is_spent:
                break  # the error is already listed
            if len(self.applied) > MAX_APPLIED_DOCUMENTS:
                cause = f"more than {MAX_APPLIED_DOCUMENTS} documents were applied before it"
                raise Invalid([*self.problems, group[0].problem(f"is not read: {cause}")])
            if self.unpacked_bytes > MAX_BYTES:
                cause = f"the ConfigMaps before it unpack to more than {MAX_BYTES >> 20} MiB"
                raise Invalid([*self.problems, group[0].problem(f"is not read: {cause}")])
            try:
                if _yunikorn_configmap_name(group[0]):
                    self._apply_yunikorn_configmaps({_yunikorn_configmap_name(each): each for each in group})
                else:
                    self._apply(group[0])
            except Invalid as error:
                self.problems += error.problems
                if any(isinstance(problem, Unsupported) for problem in error.problems):
                    break  # each of the rest could cost as much again
        self._report_left_out(manifests)
        raise_on_errors(self.problems)
        if not self.applied:
            first = manifests[0].problem if manifests else lambda message: Problem("", message)
            raise Invalid([first(f"holds nothing to apply: expected {SUPPORTED_INPUTS}")])
        self.policy = resource_overrides.with_overrides(self.policy, self.namespaced_overrides)
        if self.applied[-1].kind != "Policy":
            # Each part has been checked separately, so now check the combined policy.
            raise_on_errors(check_policy_without_queues(self.policy))
        return ImportResult(canonical_policy(self.policy), list(dict.fromkeys(self.problems)))

    def _report_left_out(self, manifests: list[Manifest]) -> None:
        """Warn once for each file, and refuse a file that has only objects of other kinds."""
        counts = Counter(manifest.source for manifest in manifests)
        for source, left_out in self.left_out.items():
            other = next((manifest for manifest in left_out if manifest.kind != "ConfigMap"), None)
            if other and len(left_out) == counts[source]:
                self.problems.append(_cannot_apply(other))
            else:
                self.problems.append(_describe_left_out(left_out))

    def _apply(self, manifest: Manifest) -> None:
        match manifest.kind:
            case "Policy":
                self._apply_policy(manifest)
            case "ClusterResourceOverrideConfig":
                self.policy = upstream.with_cro(self.policy, manifest.read(upstream.CroConfig).spec)
            case "ClusterResourceOverride":
                settings = manifest.read(upstream.CroResource).spec.pod_resource_override.spec
                self.policy = upstream.with_cro(self.policy, settings)
            case resource_overrides.KIND:
                self.namespaced_overrides.append(resource_overrides.read_override(manifest))
                if self.applied and self.applied[-1].kind == manifest.kind:
                    return  # they are cheap, so a run of them counts as one document
            case "ConfigMap":
                if not self._apply_configmap(manifest):
                    self.left_out[manifest.source].append(manifest)
                    return
            case "" if child(manifest.node, "partitions"):
                self._apply_queues(manifest)
            case "":
                raise Invalid(
                    [manifest.problem(f"has neither kind nor partitions: expected {SUPPORTED_INPUTS}")]
                )
            case _:
                raise Invalid([_cannot_apply(manifest)])
        self.applied.append(manifest)

    def _warn(self, manifest: Manifest, message: str) -> None:
        self.problems += manifest.with_location([Problem("", message, "warning")])

    def _apply_policy(self, manifest: Manifest) -> None:
        document, decode_problems = decode(manifest.node, PolicyFile)
        checked = (
            drop_follow_on_problems(list(check_policy(document.spec)), decode_problems) if document else []
        )
        if self.applied:
            lost = f"replaces everything, including what {self.applied[-1].source} gave before it"
            checked.append(Problem("kind", f"a Policy {lost}", "warning"))
        self.problems += sorted(
            manifest.with_location(decode_problems + checked), key=lambda problem: problem.line or 0
        )
        self.policy = document.spec if document else self.policy
        self.namespaced_overrides.clear()

    def _apply_queues(self, manifest: Manifest) -> None:
        config, decode_problems = decode_queues(manifest.node)
        checked = drop_follow_on_problems(list(check_queues(config)), decode_problems) if config else []
        self.problems += sorted(
            manifest.with_location(decode_problems + checked), key=lambda problem: problem.line or 0
        )
        self.policy = replace(self.policy, scheduler=config)

    def _apply_configmap(self, manifest: Manifest) -> bool:
        """Apply a ConfigMap with a published policy or OpenShift's settings; return False for any other."""
        configmap = _read_configmap(manifest)
        if manifest.name == published.POLICY_CONFIGMAP and (stored := published.from_configmap(configmap)):
            self.unpacked_bytes += len(stored)
            delivered = published.decode(stored)
            self.policy = without_temporary(delivered.policy, delivered.temporary or published.Temporary())
            self.namespaced_overrides.clear()
            self.problems += with_source(check_policy(self.policy), manifest.source)
        elif "ClusterResourceOverrideConfig" in (text := configmap["data"].get(CRO_CONFIGMAP_KEY, "")):
            for inner in read_manifests(f"{manifest.source} ({CRO_CONFIGMAP_KEY})", text, self.budget):
                self._apply(inner)
        else:
            return False
        return True

    def _apply_yunikorn_configmaps(self, manifests_by_name: dict[str, Manifest]) -> None:
        """Apply one or both of YuniKorn's ConfigMaps, with the scheduler's precedence, not file order."""
        self.applied += manifests_by_name.values()
        contents: dict[str, configmaps.ConfigMap] = {}
        manifest_by_key: dict[str, Manifest] = {}
        path_by_key: dict[str, str] = {}
        for name in filter(manifests_by_name.__contains__, YUNIKORN_CONFIGMAPS):
            contents[name], paths = _read_yunikorn_configmap(manifests_by_name[name])
            values = configmaps.flatten(contents[name])
            path_by_key |= {key: paths.get(key, f"data.{key}") for key in values}
            self.unpacked_bytes += sum(map(len, values.values()))
            manifest_by_key |= dict.fromkeys(values, manifests_by_name[name])
        merged = configmaps.effective_config(
            contents.get(configmaps.DEFAULTS), contents.get(configmaps.CONFIGS)
        )
        if merged.key in manifest_by_key:
            config, problems = parse_and_check(merged.text, self.budget)
            self.problems += with_source(problems, f"{manifest_by_key[merged.key].source} ({merged.key})")
            if temporary := published.read_temporary(merged.settings.get(published.TEMPORARY, "")):
                config = without_temporary(Policy(scheduler=config), temporary).scheduler
            self.policy = replace(self.policy, scheduler=config)
        for name, content in contents.items():
            if ignored := _ignored_queue_keys(content, merged.key):
                cause = f"the scheduler reads the queues from {merged.key}, or a whole gzip of it"
                self._warn(
                    manifests_by_name[name],
                    f"{', '.join(ignored[:5])} of ConfigMap {name} is left out: {cause}",
                )
        settings = {key: value for key, value in merged.settings.items() if key.startswith(upstream.PREFIX)}
        if not settings and merged.key not in manifest_by_key:
            cause = f"has neither {merged.key[:60]} nor any {upstream.PREFIX}* setting"
            self._warn(self.applied[-1], f"changes nothing, because it {cause}")
        self.problems += raise_on_errors(
            problem
            for key, value in settings.items()
            for problem in manifest_by_key[key].with_location(
                upstream.check_admission_setting(key, value, path_by_key[key])
            )
        )
        self.policy = upstream.with_admission_settings(self.policy, settings)
