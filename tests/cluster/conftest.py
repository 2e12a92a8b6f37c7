import threading

import pytest

from ykconsole.cluster.environment import Environment
from ykconsole.engine.site import Site


@pytest.fixture
def environment_for(tmp_path):
    def build(kubeconfig="", **settings):
        settings = {"in_cluster": False, "scheduler_url": "", "site": Site()} | settings
        return Environment(data_dir=tmp_path, kubeconfig=str(kubeconfig), **settings)

    return build


@pytest.fixture
def stop():
    event = threading.Event()
    yield event
    event.set()
