"""Checks before a job goes to a cluster, where a mistake would show only minutes later, in a pod."""

import ipaddress
import os
from urllib.parse import urlsplit

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from facefit.data.versions import DataVersions
from facefit.errors import FacefitError
from facefit.ops import tracking
from facefit.ops.job import Job
from facefit.outages import cause, promptly, redact
from facefit.project import Project


def check(job: Job, project: Project) -> None:
    check_settings(project)
    tracking.connect(project)
    _check_bucket(project.settings.cluster.store or "")
    versions = DataVersions(project)
    if job.data is None:
        versions.latest_pushed(job.name)
    elif not versions.is_pushed(job.data):
        raise FacefitError(
            f"data version {job.data[:12]} has not been pushed, so the pods cannot read it: "
            f"run `facefit data push --name {job.name}`"
        )


def check_settings(project: Project) -> None:
    """List every missing setting at once."""
    cluster, remote = project.settings.cluster, project.settings.remote or ""
    problems = []
    if not cluster.image:
        problems.append("set cluster.image in facefit.yaml to the image that you built from the Dockerfile")
    if not cluster.store:
        problems.append("set cluster.store in facefit.yaml to s3://BUCKET/PREFIX, for steps' results")
    if urlsplit(remote).scheme in ("", "file"):
        problems.append(
            "set remote in facefit.yaml to s3://BUCKET/PREFIX: the pods cannot read a folder here"
        )
    elif redact(remote) != remote:
        problems.append("take the credential out of remote in facefit.yaml: all can read a pipeline")
    if not os.environ.get(tracking.VARIABLE, "").startswith(("http://", "https://")):
        problems.append(f"set {tracking.VARIABLE} to the cluster's MLflow server, as this machine reaches it")
    if not cluster.s3_endpoint and (
        os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT_URL_S3")
    ):
        problems.append("set cluster.s3_endpoint in facefit.yaml to your S3 store, as the pods reach it")
    for key, address in (("mlflow_uri", cluster.mlflow_uri), ("s3_endpoint", cluster.s3_endpoint)):
        if address and _is_loopback(address):
            problems.append(f"set cluster.{key} to a service's address: in a pod, {address} is that pod")
    if problems:
        raise FacefitError("\n  ".join(["this project is not ready for a cluster:", *problems]))


def _is_loopback(address: str) -> bool:
    host = urlsplit(address).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_bucket(store: str) -> None:
    parts = urlsplit(store)
    query = {"Bucket": parts.netloc, "Prefix": parts.path.lstrip("/"), "MaxKeys": 1}
    try:
        # Unlike HEAD, a listing that is refused says why.
        promptly(lambda: boto3.Session().client("s3").list_objects_v2(**query))
    except (BotoCoreError, ClientError, TimeoutError, ValueError) as error:
        advice = "Check that the bucket exists, and check AWS_ENDPOINT_URL and your AWS credentials."
        raise FacefitError(
            f"cannot use the bucket of cluster.store, {store}: {cause(error)}. {advice}"
        ) from None
