import pytest
from msgspec.structs import replace

from tests.delivery.cluster import NAMESPACES, Cluster


@pytest.fixture
def environment(settings, tmp_path):
    settings.ENVIRONMENT = replace(settings.ENVIRONMENT, data_dir=tmp_path)
    return settings.ENVIRONMENT


@pytest.fixture
def cluster(db, kube, settings, environment):
    settings.ENVIRONMENT = replace(environment, kubeconfig=str(kube.kubeconfig))
    cluster = Cluster(kube, settings.ENVIRONMENT)
    cluster.remove(*NAMESPACES)
    return cluster
