"""An S3 server of the tests' own: SeaweedFS, on loopback."""

import json
import os
from contextlib import contextmanager, suppress

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from benchmarks.servers import free_port, running
from tests.support import needs
from tests.support.clients import eventually

BUCKET, KEY, SECRET = "models", "ortsite", "only-for-tests"


@contextmanager
def running_s3(folder):
    """Gives a client, and the variables with which a server reaches it."""
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    config = {"identities": [identity | {"actions": ["Admin", "Read", "Write", "List"]}]}
    (folder / "s3.json").write_text(json.dumps(config))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [needs.program("weed"), f"-logdir={folder}", "server", f"-dir={folder}", "-s3"]
    command += ["-ip=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=50", "-volume.preStopSeconds=0"]
    command += ["-volume.minFreeSpace=0", "-s3.config=s3.json"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=url, aws_access_key_id=KEY, aws_secret_access_key=SECRET
    )

    def takes_files():
        with suppress(BotoCoreError, ClientError):
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="ready", Body=b"1")

    with running(command, folder / "log", os.environ, folder) as process:
        eventually(takes_files, 90)
        variables = {"ENDPOINT_URL": url, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
        variables["EC2_METADATA_DISABLED"] = "true"
        yield client, {f"AWS_{name}": value for name, value in variables.items()}
        process.kill()
