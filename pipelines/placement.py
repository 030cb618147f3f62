"""Where each step of a pipeline runs: its image, addresses, Secrets and hardware."""

from dataclasses import dataclass

from kfp import kubernetes
from kfp.dsl import PipelineTask

from facefit.ops.cluster_settings import ClusterSettings

S3_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
MLFLOW_KEYS = ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")
OPTUNA_KEYS = ("FACEFIT_OPTUNA_STORAGE",)


@dataclass(frozen=True)
class Placement:
    cluster: ClusterSettings | None = None
    gpus: int = 0

    def apply(self, task: PipelineTask, training: bool = False) -> PipelineTask:
        # KFP would cache on the job's text, which does not show new data behind a schedule or a new
        # champion. Steps cache on their fingerprint instead. This has to be compiled into the task:
        # a recurring run can drop the client's enable_caching=False.
        task.set_caching_options(False)
        if self.cluster is not None:
            _connect(task, self.cluster)
            resources = self.cluster.training_resources if training else self.cluster.resources
            task.set_cpu_request(f"{round(resources.cpus * 1000)}m")
            task.set_memory_request(resources.memory).set_memory_limit(resources.memory)
            if training:
                _equip(task, self.cluster, self.gpus)
        return task


def _connect(task: PipelineTask, cluster: ClusterSettings) -> None:
    if cluster.image:
        task.set_container_image(cluster.image)
    if cluster.image_pull_secrets:
        kubernetes.set_image_pull_secrets(task, list(cluster.image_pull_secrets))
    addresses = {
        "MLFLOW_TRACKING_URI": cluster.mlflow_uri,
        "AWS_ENDPOINT_URL": cluster.s3_endpoint,
        "AWS_DEFAULT_REGION": cluster.s3_region,
    }
    for name, value in (addresses | cluster.env).items():
        if value is not None:
            task.set_env_variable(name, value)
    # MLflow takes a password or a token, and only studies need Optuna: a pod starts without those keys.
    for secret, keys, optional in (
        (cluster.s3_secret, S3_KEYS, False),
        (cluster.mlflow_secret, MLFLOW_KEYS, True),
        (cluster.optuna_secret, OPTUNA_KEYS, True),
    ):
        if secret:
            kubernetes.use_secret_as_env(task, secret, {key: key for key in keys}, optional=optional)


def _equip(task: PipelineTask, cluster: ClusterSettings, gpus: int) -> None:
    # A retried pod carries on from its last checkpoint, so a lost node costs minutes.
    task.set_retry(cluster.retries, backoff_duration="30s", backoff_factor=2, backoff_max_duration="600s")
    # A pod's own /dev/shm is 64 MB, which loader workers and NCCL exhaust.
    kubernetes.empty_dir_mount(task, "shm", "/dev/shm", medium="Memory", size_limit=cluster.shm)
    if gpus:
        task.set_accelerator_type(cluster.gpu_resource).set_accelerator_limit(gpus)
    for label, value in cluster.node_selector.items():
        kubernetes.add_node_selector(task, label, value)
    for toleration in cluster.tolerations:
        operator = toleration.operator or ("Equal" if toleration.value else "Exists")
        kubernetes.add_toleration(task, toleration.key, operator, toleration.value, toleration.effect)
