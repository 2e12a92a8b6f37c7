"""How one replica listens and registers. What it shares with the console is in `Environment`."""

from pathlib import Path
from typing import Literal

from msgspec import Struct


class Options(Struct, frozen=True, kw_only=True):
    bind: str = "127.0.0.1"
    port: int = 9089
    # Where the API server finds us. With neither, nothing is registered.
    url: str = ""  # scheme, host and port
    service: str = ""  # a Service in our namespace, on port 443
    failure_policy: Literal["Ignore", "Fail"] = "Ignore"
    exclude_namespaces: tuple[str, ...] = ()
    owner: str = ""  # a ClusterRole whose deletion takes the registrations with it
    tls_dir: Path | None = None  # holds tls.crt, tls.key and ca.crt; without it we run our own CA
    # How long the cluster may take to notice a change: a replica leaving, or a new CA.
    drain_seconds: float = 5.0
    replica_name: str = ""  # default: host name and port
    unregister_on_exit: bool = False


class CannotStart(Exception):
    """The message says what to correct."""
