"""Reading k8s/, so that tests start servers as the manifests would."""

import re
from pathlib import Path

import yaml

K8S = Path(__file__).parents[2] / "k8s"


def container(file):
    return yaml.safe_load((K8S / file).read_text())["spec"]["template"]["spec"]["containers"][0]


def command_line(container, env):
    """The command and its arguments, with `$(NAME)` filled in as the kubelet does."""
    words = container["command"] + container["args"]
    return [re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], word) for word in words]
