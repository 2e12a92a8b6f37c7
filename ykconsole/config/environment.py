"""The settings that the console, worker and webhook share, read from the environment."""

import os
from pathlib import Path

from msgspec import Struct

from ykconsole.engine.admission.deployment import DeploymentSettings
from ykconsole.engine.patterns import check_pattern, split_patterns
from ykconsole.engine.problems import raise_on_errors

BLACKLIST_VARIABLE = "ADMISSION_CONTROLLER_NAMESPACE_BLACKLIST"


class Environment(Struct, frozen=True, kw_only=True):
    data_dir: Path
    kubeconfig: str
    in_cluster: bool
    scheduler_url: str
    deployment: DeploymentSettings
    # Accept a cluster CA without key identifiers, as older EKS and GKE clusters have.
    relaxed_x509: bool = False
    prometheus_url: str = ""
    prometheus_ca_file: str = ""

    @property
    def has_cluster(self) -> bool:
        return bool(self.kubeconfig or self.in_cluster)


def read_environment() -> Environment:
    """Read the shared settings.

    The commands validate their options and export them as YKCONSOLE_<OPTION>. A flag is exported as `true`.
    """
    defaults = DeploymentSettings()
    blacklist = defaults.blacklist
    if BLACKLIST_VARIABLE in os.environ:
        blacklist = split_patterns(os.environ[BLACKLIST_VARIABLE])
        raise_on_errors(problem for p in blacklist for problem in check_pattern(p, BLACKLIST_VARIABLE))
    return Environment(
        data_dir=Path(os.environ.get("YKCONSOLE_DATA_DIR") or _default_data_dir()).absolute(),
        kubeconfig=os.environ.get("YKCONSOLE_KUBECONFIG", ""),
        in_cluster=os.environ.get("YKCONSOLE_IN_CLUSTER") == "true",
        relaxed_x509=os.environ.get("YKCONSOLE_RELAXED_X509") == "true",
        scheduler_url=os.environ.get("YKCONSOLE_SCHEDULER_URL", "").rstrip("/"),
        prometheus_url=os.environ.get("YKCONSOLE_PROMETHEUS_URL", ""),
        prometheus_ca_file=os.environ.get("YKCONSOLE_PROMETHEUS_CA_FILE", ""),
        deployment=DeploymentSettings(
            namespace=os.environ.get("YKCONSOLE_NAMESPACE") or defaults.namespace,
            yunikorn_namespace=os.environ.get("YKCONSOLE_YUNIKORN_NAMESPACE") or defaults.yunikorn_namespace,
            blacklist=blacklist,
        ),
    )


def _default_data_dir() -> Path:
    """Return the default data folder. Call it only if none is set: a container's user may have no home."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "ykconsole"
