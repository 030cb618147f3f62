"""The options that say what to train, which `run`, `tune` and `schedule create` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Name = Annotated[str | None, Option(help="The model's name. By default, the project's.")]
RecipeName = Annotated[
    str | None,
    Option("--recipe", metavar="NAME|FILE", help="fast (the default), accurate, pla, awmop or a file."),
]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a recipe setting.")]
Data = Annotated[Path | None, Option(help="Version this dataset first, and train on it.")]
DataVersion = Annotated[str | None, Option(metavar="HASH", help="Train on an earlier version of the data.")]
SchemeFile = Annotated[str | None, Option("--scheme", metavar="FILE", help="What the dataset's points are.")]
Start = Annotated[str | None, Option("--from", metavar="MODEL", help="Start from a trained model's weights.")]
Smoke = Annotated[bool, Option("--smoke", help="Run every step on a few batches, to prove the wiring.")]
Experiment = Annotated[bool, Option("--experiment", help="Score on validation faces, and register nothing.")]
IfChanged = Annotated[bool, Option("--if-changed", help="Train only if data, recipe or code has changed.")]
Cluster = Annotated[str | None, Option(metavar="URL", help="Submit to Kubeflow Pipelines at this address.")]
ClusterAddress = Annotated[
    str | None,
    Option(metavar="URL", help="Kubeflow Pipelines' address. By default, cluster.url in facefit.yaml."),
]
