"""The `cluster:` section of facefit.yaml. It holds addresses and the names of Secrets, never a credential."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator


def web_address(text: str) -> str:
    """An address that is safe to compile into a pipeline and to print."""
    parts = urlsplit(text)
    if "@" in parts.netloc or parts.query:
        raise ValueError("an address must not hold a credential: keep that in a Secret or a token file")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("an address starts with http:// or https:// and names a host")
    return text.rstrip("/")


def _bucket_folder(text: str) -> str:
    if not re.fullmatch(r"s3://[a-z0-9][a-z0-9.-]+(/[^\s?]*)?", text):
        raise ValueError("expected s3://BUCKET/PREFIX")
    return text.rstrip("/")


Address = Annotated[str, AfterValidator(web_address)]
ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=253)]
Size = Annotated[str, Field(pattern=r"^[1-9][0-9]*(Mi|Gi|M|G)$")]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, hide_input_in_errors=True)


class Toleration(_Strict):
    """A Kubernetes toleration. Without a value, it tolerates every value of the key."""

    key: str
    operator: Literal["Equal", "Exists"] | None = None
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None

    @model_validator(mode="after")
    def _exists_has_no_value(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise ValueError("operator Exists takes no value")
        return self


class Resources(_Strict):
    """What a pod requests. Memory is also its limit; CPU has none, because a quota stalls torch's threads."""

    cpus: Annotated[float, Field(gt=0)] = 1
    memory: Size = "4Gi"


class ClusterSettings(_Strict):
    # What the user reaches. Their MLflow and S3 are in MLFLOW_TRACKING_URI and AWS_ENDPOINT_URL.
    url: Address | None = None
    namespace: ObjectName | None = None
    token_variable: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")] = "FACEFIT_KFP_TOKEN"
    token_file: str | None = None
    ca_file: str | None = None

    # What the pods reach.
    mlflow_uri: Address = "http://facefit-mlflow:5000"
    s3_endpoint: Address | None = None
    s3_region: str | None = None
    store: Annotated[str, AfterValidator(_bucket_folder)] | None = None
    env: dict[str, str] = {}

    # Who the pods are.
    image: Annotated[str, Field(pattern=r"^\S+$")] | None = None
    image_pull_secrets: list[ObjectName] = []
    service_account: ObjectName | None = None
    s3_secret: ObjectName | None = "facefit-s3"
    mlflow_secret: ObjectName | None = None
    optuna_secret: ObjectName | None = "facefit-optuna"

    # Where they run.
    resources: Resources = Resources()
    training_resources: Resources = Resources(cpus=4, memory="16Gi")
    gpu_resource: str = "nvidia.com/gpu"
    node_selector: dict[str, str] = {}
    tolerations: list[Toleration] = [Toleration(key="nvidia.com/gpu", effect="NoSchedule")]
    shm: Size = "4Gi"
    retries: Annotated[int, Field(ge=0, le=20)] = 3

    @field_validator("env")
    @classmethod
    def _no_credentials(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            if re.search(r"SECRET|PASSWORD|TOKEN$|_KEY(_ID)?$", name.upper()) or re.search(
                r"://[^/]*@", value
            ):
                raise ValueError(f"{name} looks like a credential, and all can read a pipeline: use a Secret")
        return env
