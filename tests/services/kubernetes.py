"""A real Kubernetes API server on etcd. It validates and stores objects; with no kubelet, nothing runs."""

import contextlib
import json
import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.services.process import answers, free_ports, program, running


@dataclass(frozen=True)
class Kubernetes:
    kubeconfig: Path

    def kubectl(self, *arguments, stdin=""):
        own_files = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.kubeconfig.parent / 'cache'}"]
        command = [program("kubectl"), *own_files, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)


@contextlib.contextmanager
def kube_apiserver(folder):
    clients, peers, api = (f"127.0.0.1:{port}" for port in free_ports(3))
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    key = ec.generate_private_key(ec.SECP256R1())
    (folder / "sa.key").write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    )
    config = {
        "clusters": [
            {"name": "test", "cluster": {"server": f"https://{api}", "insecure-skip-tls-verify": True}}
        ],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    server = Kubernetes(folder / "kubeconfig")
    server.kubeconfig.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
    etcd = [
        *(
            program("etcd"),
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--initial-cluster=default=http://{peers}",
        ),
        *(f"--listen-client-urls=http://{clients}", f"--advertise-client-urls=http://{clients}"),
        *(f"--listen-peer-urls=http://{peers}", f"--initial-advertise-peer-urls=http://{peers}"),
    ]
    apiserver = [
        *(
            program("kube-apiserver"),
            f"--etcd-servers=http://{clients}",
            f"--secure-port={api.split(':')[1]}",
        ),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *("--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key"),
        *(f"--service-account-issuer=https://{api}", "--service-cluster-ip-range=10.96.0.0/24"),
        *("--cert-dir=certs", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
    ]
    with (
        running(etcd, folder / "etcd.log", lambda: answers(f"http://{clients}/health")),
        running(
            apiserver, folder / "api.log", lambda: server.kubectl("get", "--raw=/readyz").returncode == 0
        ),
    ):
        yield server
