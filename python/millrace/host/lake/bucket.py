"""Paths in a bucket, on pyarrow's S3 file system. They answer those calls of pathlib's Path that tables make."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import Any, cast
from urllib.parse import quote

from millrace.host.lake.packages import require
from millrace.sql.paths import is_in_bucket

SILENCE_SECONDS = 10
UPLOAD_THREADS = 8
LASTING_REFUSALS = ("ACCESS_DENIED", "NO_SUCH_BUCKET", "403 Forbidden", "501 Not Implemented")


@dataclass
class Access:
    """The engine sends these, and again when it renews the keys. Without keys, pyarrow looks for its own."""

    endpoint: str = ""
    region: str = ""
    key_id: str = ""
    secret: str = field(default="", repr=False)
    token: str = field(default="", repr=False)


access = Access()


def use(*given: str) -> None:
    global access
    access = Access(*given)
    file_system.cache_clear()
    if bundle := os.environ.get("AWS_CA_BUNDLE"):
        os.environ["SSL_CERT_FILE"] = bundle  # Where deltalake looks.


def endpoint_and_region() -> tuple[str, str]:
    """A job's own process has no engine to tell it."""
    variables = os.environ
    endpoint = access.endpoint or variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL", "")
    return endpoint.rstrip("/"), access.region or variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION", "")


@cache
def file_system() -> Any:
    endpoint, region = endpoint_and_region()
    trust = {"tls_ca_file_path": bundle} if (bundle := os.environ.get("AWS_CA_BUNDLE")) else {}
    return require("pyarrow.fs").S3FileSystem(
        access_key=access.key_id or None,
        secret_key=access.secret or None,
        session_token=access.token or None,
        endpoint_override=endpoint or None,
        region=region or None,
        connect_timeout=SILENCE_SECONDS,
        request_timeout=SILENCE_SECONDS,
        **trust,
    )


def delta_location(path: Path) -> tuple[str, dict[str, str] | None]:
    """The URI and the storage options that deltalake takes."""
    if not isinstance(path, ObjectPath):
        return str(path.absolute()), None
    endpoint, region = endpoint_and_region()
    options = {
        "aws_endpoint_url": endpoint,
        "aws_region": region,
        "aws_access_key_id": access.key_id,
        "aws_secret_access_key": access.secret,
        "aws_session_token": access.token,
        "aws_allow_http": str(endpoint.lower().startswith("http:")).lower(),
        "aws_conditional_put": "etag",
        "max_retries": "2",
    }
    return f"s3://{quote(path.key, safe='/=')}", {name: value for name, value in options.items() if value}


def is_outage(error: BaseException) -> bool:
    """Neither library has a type for a failure that may pass."""
    text = str(error)
    is_of_store = "AWS Error" in text or "Generic S3 error" in text
    return (
        is_of_store and not isinstance(error, FileNotFoundError) and not any(map(text.__contains__, LASTING_REFUSALS))
    )


@dataclass
class Listing:
    """All that lies at and below one key."""

    top: str
    files: dict[str, Any] = field(default_factory=dict)
    directories: dict[str, set[str]] = field(default_factory=dict)  # The names in each.

    def add(self, info: Any) -> None:
        key = info.path.rstrip("/")
        if info.is_file:
            self.files[key] = info
        else:
            self.directories.setdefault(key, set())
        while len(key) > len(self.top):
            key, _, name = key.rpartition("/")
            self.directories.setdefault(key, set()).add(name)


listings: list[Listing] = []


def listing_of(key: str) -> Listing:
    """The one in force that covers the key, or else a new one."""
    for listing in listings:
        if f"{key}/".startswith(f"{listing.top}/"):
            return listing
    listing = Listing(key)
    selector = require("pyarrow.fs").FileSelector(key, allow_not_found=True, recursive=True)
    for info in file_system().get_file_info(selector) or [file_system().get_file_info(key)]:
        if info.type.name != "NotFound" and not info.path.endswith("_$folder$"):
            listing.add(info)
    return listing


@contextmanager
def listed(path: Path) -> Iterator[None]:
    """Meanwhile one listing answers all questions about what lies at and below the path, if that is in a bucket."""
    count = len(listings)
    if isinstance(path, ObjectPath):
        listings.append(listing_of(path.key))
    try:
        yield
    finally:
        del listings[count:]


@dataclass(frozen=True)
class ObjectPath:
    key: str  # With the bucket's name in front.
    info: Any = field(default=None, compare=False)  # As it was listed, if it was.

    def __str__(self) -> str:
        return f"s3://{self.key}"

    def __bytes__(self) -> bytes:
        return str(self).encode()

    def __lt__(self, other: "ObjectPath") -> bool:
        return self.key.split("/") < other.key.split("/")

    def __truediv__(self, name: str) -> "ObjectPath":
        key = f"{self.key}/{name}".rstrip("/")
        return ObjectPath(key, next((each.files[key] for each in listings if key in each.files), None))

    def __getattr__(self, name: str) -> Any:
        """`name`, `stem`, `suffix`, `parts` and `match` need only the key."""
        return getattr(PurePosixPath(self.key), name)

    @property
    def parent(self) -> "ObjectPath":
        return ObjectPath(self.key.rpartition("/")[0] or self.key)

    def resolve(self) -> "ObjectPath":
        return self

    def kind(self) -> str:
        for listing in listings:
            if f"{self.key}/".startswith(f"{listing.top}/"):
                return "Directory" if self.key in listing.directories else "File" * (self.key in listing.files)
        return str(file_system().get_file_info(self.key).type.name).replace("NotFound", "")

    def exists(self) -> bool:
        return bool(self.kind())

    def is_dir(self) -> bool:
        return self.kind() == "Directory"

    def is_file(self) -> bool:
        return self.kind() == "File"

    def iterdir(self) -> list["ObjectPath"]:
        with listed(cast(Path, self)):
            return [self / name for name in listings[-1].directories.get(self.key, ())]

    def stat(self) -> Any:
        """An object cannot be renamed, so its key stands for an inode."""
        info = self.info or file_system().get_file_info(self.key)
        if not info.is_file:
            raise FileNotFoundError(2, "No such object", str(self))
        return SimpleNamespace(st_ino=zlib.crc32(bytes(self)), st_size=info.size, st_mtime_ns=info.mtime_ns)

    def open(self, _: str = "rb") -> Any:
        return file_system().open_input_file(self.key)

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return bytes(stream.read())

    def write_bytes(self, data: bytes) -> None:
        """The object appears whole, or not at all."""
        with file_system().open_output_stream(self.key, compression=None) as stream:
            stream.write(data)

    def unlink(self) -> None:
        file_system().delete_file(self.key)


def path_of(text: str) -> Path:
    return cast(Path, ObjectPath(text.partition("://")[2].rstrip("/"))) if is_in_bucket(text) else Path(text)


def is_remote(path: Path) -> bool:
    return isinstance(path, ObjectPath)
