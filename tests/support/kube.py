"""A real etcd and kube-apiserver on loopback, with a plain HTTP client for it."""

import json
import secrets
from contextlib import ExitStack

import requests
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.processes import Process, free_port, program

# Callers that tests may act as through `user=`; all belong to TENANTS and may do anything.
TENANTS = "tenants"
CONTROLLER = "system:serviceaccount:kube-system:replicaset-controller"

GROUP_PATHS = {"v1": "/api/v1"}
PLURALS = {"PriorityClass": "priorityclasses", "Ingress": "ingresses", "NetworkPolicy": "networkpolicies"}


class ControlPlane(ExitStack):
    def __init__(self, folder, *extra_flags):
        super().__init__()
        self.folder, self.token = folder, secrets.token_hex(16)
        client_port, peer_port, self.port = free_port(), free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca_file = folder / "certs/apiserver.crt"
        self.signing_key = folder / "service-accounts.key"
        self.signing_key.write_bytes(
            ec.generate_private_key(ec.SECP256R1()).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.TraditionalOpenSSL,
                serialization.NoEncryption(),
            )
        )
        (folder / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        etcd_url = f"http://127.0.0.1:{client_port}"
        self.etcd = Process(
            [
                program("etcd"),
                f"--data-dir={folder / 'etcd'}",
                f"--listen-client-urls={etcd_url}",
                f"--advertise-client-urls={etcd_url}",
                f"--listen-peer-urls=http://127.0.0.1:{peer_port}",
                "--unsafe-no-fsync",
            ],
            folder / "etcd.log",
        )
        self.apiserver = Process(
            [
                program("kube-apiserver"),
                f"--etcd-servers={etcd_url}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                f"--secure-port={self.port}",
                "--endpoint-reconciler-type=none",
                f"--cert-dir={folder / 'certs'}",
                f"--token-auth-file={folder / 'tokens.csv'}",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://kubernetes.default.svc",
                f"--service-account-key-file={self.signing_key}",
                f"--service-account-signing-key-file={self.signing_key}",
                "--service-cluster-ip-range=10.96.0.0/24",
                # No node controller runs to remove the not-ready taint.
                "--disable-admission-plugins=TaintNodesByCondition",
                *extra_flags,
            ],
            folder / "apiserver.log",
            ready=lambda: self.request("GET", "/readyz").ok,
        )
        self.http = requests.Session()
        self.http.trust_env = False
        self.kubeconfig = self.write_kubeconfig("admin", self.token)

    def __enter__(self):
        with ExitStack() as started:
            started.enter_context(self.etcd)
            started.enter_context(self.apiserver)
            self.create(
                {
                    "apiVersion": "rbac.authorization.k8s.io/v1",
                    "kind": "ClusterRoleBinding",
                    "metadata": {"name": TENANTS},
                    "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
                    "subjects": [{"kind": "Group", "name": TENANTS}],
                }
            )
            self.namespace("ykconsole")
            self.namespace("yunikorn")
            self.push(started.pop_all())
        return self

    def write_kubeconfig(self, name, token):
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def request(self, method, path, body=None, user=None, headers=None, **query):
        """One call, as the administrator or impersonating `user`. Returns the response, whatever it says."""
        sent = {"Authorization": f"Bearer {self.token}"}
        if user:
            sent |= {"Impersonate-User": user, "Impersonate-Group": TENANTS}
        if method == "PATCH":
            sent["Content-Type"] = "application/merge-patch+json"
        return self.http.request(
            method,
            self.url + path,
            json=body,
            params=query,
            headers=sent | (headers or {}),
            verify=str(self.ca_file),
            timeout=60,
        )

    def call(self, method, path, body=None, **options):
        response = self.request(method, path, body, **options)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def patch(self, path, body, **options):
        return self.call("PATCH", path, body, **options)

    def delete(self, path, **options):
        return self.call("DELETE", path, gracePeriodSeconds=0, **options)

    def submit(self, manifest, **options):
        """POST a manifest and return the response. `dryRun="All"` runs admission and stores nothing."""
        return self.request("POST", collection_path(manifest), manifest, **options)

    def create(self, manifest, **options):
        return self.call("POST", collection_path(manifest), manifest, **options)

    def namespace(self, name=None, labels=None, annotations=None):
        """Create a namespace with the service account that a controller manager would add."""
        name = name or f"ns-{secrets.token_hex(4)}"
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        self.submit(manifest("v1", "ServiceAccount", "default", name))
        return name

    def node(self, name, cpu="16", memory="64Gi", pods="500", labels=None):
        """A node that exists only as an object: pods bind to it and never start."""
        room = {"cpu": cpu, "memory": memory, "pods": pods}
        node = manifest("v1", "Node", name, labels=labels, status={"capacity": room, "allocatable": room})
        return self.create(node)


def manifest(api_version, kind, name, namespace=None, labels=None, annotations=None, **body):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    metadata = {key: value for key, value in metadata.items() if value is not None}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def pod(namespace, name=None, labels=None, annotations=None, limits=None, requests=None, **spec):
    """A pod with one container, unless `spec` gives its own."""
    resources = {key: value for key, value in {"limits": limits, "requests": requests}.items() if value}
    spec.setdefault("containers", [{"name": "main", "image": "busybox", "resources": resources}])
    name = name or f"pod-{secrets.token_hex(4)}"
    return manifest("v1", "Pod", name, namespace, labels, annotations, spec=spec)


def collection_path(item):
    path = GROUP_PATHS.get(item["apiVersion"], f"/apis/{item['apiVersion']}")
    if namespace := item["metadata"].get("namespace"):
        path += f"/namespaces/{namespace}"
    return f"{path}/{PLURALS.get(item['kind'], item['kind'].lower() + 's')}"


def object_path(item):
    return f"{collection_path(item)}/{item['metadata']['name']}"
