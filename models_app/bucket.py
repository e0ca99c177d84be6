"""The S3-compatible store through which several hosts share versions' files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from django.conf import settings


class BucketError(OSError):
    """The store cannot be reached, or has refused."""


@cache
def _client() -> Any:
    """Its address and credentials come from AWS's usual variables, files or roles."""
    import boto3  # Only here, as it adds 30 MiB to a worker.
    from botocore.config import Config

    config = Config(
        connect_timeout=5,
        read_timeout=20,
        retries={"total_max_attempts": 3},
        # Many stores lack AWS's newer checksums. Ours is the digest, which every download checks.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return boto3.session.Session().client("s3", config=config)


@contextmanager
def _folder(name: str) -> Iterator[tuple[Any, str, str]]:
    """Gives the client, the bucket, and the start of the keys in this folder of the store."""
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, prefix = f"{settings.STORE}/{name}".removeprefix("s3://").partition("/")
    try:
        yield _client(), bucket, prefix
    except (Boto3Error, BotoCoreError, ClientError, ValueError) as error:
        raise BucketError(f"the store {settings.STORE} (--store) failed: {error}") from None


def _keys(client: Any, bucket: str, prefix: str) -> list[str]:
    pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    return [each["Key"] for page in pages for each in page.get("Contents", ())]


def contents(digest: str = "") -> dict[str, set[str]]:
    """Returns the names of the files in each place, or in each of one digest's places.

    A place is a folder, whose name is a digest and, once that has been deleted, a number.
    """
    found: dict[str, set[str]] = {}
    with _folder("") as (client, bucket, prefix):
        for key in _keys(client, bucket, prefix + digest):
            place, _, name = key.removeprefix(prefix).partition("/")
            found.setdefault(place, set()).add(name)
    return found


def upload(place: str, folder: Path, names: Iterable[str]) -> None:
    """Whatever is there already is written over, which repairs it if it was damaged."""
    with _folder(f"{place}/") as (client, bucket, prefix):
        for name in names:
            client.upload_file(str(folder / name), bucket, prefix + name)


def download(place: str, folder: Path, names: Iterable[str]) -> None:
    with _folder(f"{place}/") as (client, bucket, prefix):
        for name in names:
            # We store no such names, and ".." among them would lead out of the folder.
            if all(part and not part.startswith(".") for part in name.split("/")):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                client.download_file(bucket, prefix + name, str(folder / name))


def delete(place: str, names: Iterable[str]) -> None:
    with _folder(f"{place}/") as (client, bucket, prefix):
        for name in names:
            client.delete_object(Bucket=bucket, Key=prefix + name)
