"""Delta's Python API: import `millrace.delta` where a job imports `delta`."""

from typing import TypeVar

from millrace.delta.tables import DeltaTable

__all__ = ["DeltaTable", "configure_spark_with_delta_pip"]

Builder = TypeVar("Builder")


def configure_spark_with_delta_pip(spark_session_builder: Builder, extra_packages: object = None) -> Builder:
    """There is no jar to add."""
    return spark_session_builder
