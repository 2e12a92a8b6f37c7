"""YuniKorn's and OpenShift's own programs, run against a test cluster for the opt-in checks.

YuniKorn's stock builds listen on every interface, on fixed ports. The paths given here must be programs that
listen on 127.0.0.1:$PEER_PORT instead.
"""

import json
import os
from pathlib import Path

import pytest
import requests

from tests.support.kube import manifest
from tests.support.processes import Process, free_port

# fixture: (option, what it names)
PEER_OPTIONS = {
    "scheduler_program": ("--yunikorn-scheduler", "YuniKorn's scheduler"),
    "admission_program": ("--yunikorn-admission", "YuniKorn's admission controller"),
    "cro_program": ("--cro", "OpenShift's ClusterResourceOverride webhook"),
}


def _program_fixture(name):
    @pytest.fixture(name=name, scope="session")
    def fixture(request):
        return Path(request.config.getoption(PEER_OPTIONS[name][0])).resolve()

    return fixture


scheduler_program = _program_fixture("scheduler_program")
admission_program = _program_fixture("admission_program")
cro_program = _program_fixture("cro_program")


def _yunikorn_environment(kube, port):
    return {
        "PATH": os.environ["PATH"],
        "KUBECONFIG": str(kube.kubeconfig),
        "NAMESPACE": "yunikorn",
        "PEER_PORT": str(port),
    }


def _unverified_get(url):
    # The peers' certificates name their Services, not loopback.
    return requests.get(url, verify=False, timeout=5)


class Scheduler(Process):
    def __init__(self, path, kube):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        super().__init__(
            [path],
            kube.folder / f"scheduler-{port}.log",
            ready=lambda: self.get("/partitions").json(),
            env=_yunikorn_environment(kube, port),
        )

    def get(self, path):
        return requests.get(f"{self.url}/ws/v1{path}", headers={"Accept": "application/json"}, timeout=30)


class AdmissionController(Process):
    """It registers itself by Service, which the test cluster cannot reach; call `url` or register that."""

    def __init__(self, path, kube):
        port = free_port()
        self.url = f"https://127.0.0.1:{port}/mutate"
        kube.submit(manifest("v1", "Secret", "admission-controller-secrets", "yunikorn"))
        super().__init__(
            [path],
            kube.folder / f"admission-{port}.log",
            ready=lambda: _unverified_get(f"https://127.0.0.1:{port}/health").ok,
            env=_yunikorn_environment(kube, port),
        )


class ClusterResourceOverride(Process):
    def __init__(self, path, kube, settings):
        port = free_port()
        resource = "/apis/admission.autoscaling.openshift.io/v1/clusterresourceoverrides"
        self.url = f"https://127.0.0.1:{port}{resource}"
        folder = kube.folder / f"cro-{port}"
        folder.mkdir()
        # Its operator grants the same: the API server calls webhooks with no credentials.
        rbac, group = "rbac.authorization.k8s.io/v1", "admission.autoscaling.openshift.io"
        rule = {"apiGroups": [group], "resources": ["clusterresourceoverrides"], "verbs": ["create"]}
        role, anyone = {"kind": "ClusterRole", "name": "cro"}, [{"kind": "User", "name": "system:anonymous"}]
        kube.submit(manifest(rbac, "ClusterRole", "cro", rules=[rule]))
        kube.submit(manifest(rbac, "ClusterRoleBinding", "cro", roleRef=role, subjects=anyone))
        self.ca_file = folder / "apiserver.crt"
        config = {"apiVersion": "v1", "kind": "ClusterResourceOverrideConfig", "spec": settings}
        (folder / "config.json").write_text(json.dumps(config))
        super().__init__(
            [
                path,
                "--bind-address=127.0.0.1",
                f"--secure-port={port}",
                f"--cert-dir={folder}",
                f"--kubeconfig={kube.kubeconfig}",
                f"--authentication-kubeconfig={kube.kubeconfig}",
                f"--authorization-kubeconfig={kube.kubeconfig}",
                "--authentication-skip-lookup",
            ],
            folder / "log",
            ready=lambda: _unverified_get(f"https://127.0.0.1:{port}/readyz").ok,
            env={"CONFIGURATION_PATH": str(folder / "config.json"), "PATH": os.environ["PATH"]},
        )


@pytest.fixture(scope="module")
def scheduler(scheduler_program, kube):
    with Scheduler(scheduler_program, kube) as process:
        yield process
