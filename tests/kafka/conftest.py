"""One real Apache Kafka for the whole session, with listeners for TLS and SASL."""

import pytest
from cluster import Cluster


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: Kafka tests that are repeated on the other builds")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("kafka"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.broker.kill()
