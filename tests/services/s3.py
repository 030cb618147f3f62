"""SeaweedFS, a real S3 server that checks signatures, started with the arguments of its manifest."""

import contextlib
import os
import secrets
from dataclasses import dataclass

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.services.manifests import command_line, container
from tests.services.process import free_ports, program, running


def s3_environment(endpoint):
    """Dummy credentials for a loopback address, and none of the developer's own."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy-access-key",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@dataclass(frozen=True)
class S3:
    url: str
    master: str

    @property
    def env(self):
        return s3_environment(self.url)

    def client(self):
        return boto3.Session().client(
            "s3",
            endpoint_url=self.url,
            aws_access_key_id=self.env["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
            region_name="us-east-1",
            config=Config(retries={"total_max_attempts": 1}),
        )

    def new_bucket(self):
        """The s3:// address of a new, empty bucket."""
        name = f"test-{secrets.token_hex(4)}"
        self.client().create_bucket(Bucket=name)
        return f"s3://{name}"

    def accepts_writes(self):
        try:
            self.client().put_object(Bucket=self.new_bucket().removeprefix("s3://"), Key="ready", Body=b"1")
        except BotoCoreError, ClientError:
            return False
        return True


@contextlib.contextmanager
def seaweedfs(folder):
    flags = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(flags))
    server = S3(f"http://127.0.0.1:{ports[0]}", f"127.0.0.1:{ports[2]}.{ports[3]}")
    name, *arguments = command_line(container("s3/statefulset.yaml"), {})
    # The last value of an option wins. Each bucket takes several volumes, and tests make many buckets.
    command = [
        *(program(name), *arguments, f"-dir={folder}", "-s3.ip.bind=127.0.0.1"),
        *("-volume.max=1000", "-volume.minFreeSpace=200MiB"),
        *(f"{flag}={port}" for flag, port in zip(flags, ports, strict=True)),
    ]
    with running(command, folder / "weed.log", server.accepts_writes, env=os.environ | server.env):
        yield server
