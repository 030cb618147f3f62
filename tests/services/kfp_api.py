"""A stand-in for the Kubeflow Pipelines API, which cannot run without a cluster.

It reads every request with KFP's own models and protos, and answers 400 to whatever they do not hold.
It runs nothing: a test says which states a run goes through.
"""

import contextlib
import json
import re
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api
from croniter import croniter
from google.protobuf.json_format import ParseDict, ParseError
from kfp.kubernetes.kubernetes_executor_config_pb2 import KubernetesExecutorConfig
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineDeploymentConfig, PipelineSpec, PlatformSpec

# By path: the model, its id, and its key in a listing.
KINDS = {
    "experiments": ("V2beta1Experiment", "experiment_id", "experiments"),
    "runs": ("V2beta1Run", "run_id", "runs"),
    "recurringruns": ("V2beta1RecurringRun", "recurring_run_id", "recurringRuns"),
}
MODELS = kfp_server_api.ApiClient()


class Refusal(Exception):
    pass


def require(condition, message, status=400):
    if not condition:
        raise Refusal(status, message)


def parse_pipeline(document):
    """The pipeline, and each executor's container and Kubernetes settings, as protos."""
    spec = ParseDict(document.get("pipeline_spec", document), PipelineSpec())
    deployment = ParseDict(
        document.get("pipeline_spec", document)["deploymentSpec"], PipelineDeploymentConfig()
    )
    platform = document.get("platform_spec", {})
    ParseDict(platform, PlatformSpec())
    executors = (
        platform.get("platforms", {}).get("kubernetes", {}).get("deploymentSpec", {}).get("executors", {})
    )
    return SimpleNamespace(
        spec=spec,
        containers={name: executor.container for name, executor in deployment.executors.items()},
        kubernetes={name: ParseDict(each, KubernetesExecutorConfig()) for name, each in executors.items()},
    )


class KfpApi:
    def __init__(self):
        self.url = None
        self.stored = {kind: {} for kind in KINDS}
        self.bodies = []
        # Set both for multi-user Kubeflow.
        self.token = self.namespace = None
        # Each look at a run takes the next: a state, an HTTP status to fail with, or a function of the run
        # that returns one of these.
        self.script = []

    def answer(self, method, target, authorization, body):
        if self.token:
            require(authorization == f"Bearer {self.token}", f"cannot authenticate {authorization}", 401)
        url = urlsplit(target)
        route = re.fullmatch(rf"/apis/v2beta1/({'|'.join(KINDS)})(?:/([\w-]+)(?::(\w+))?)?", url.path)
        require(route, "Not Found", 404)
        kind, key, action = route.groups()
        if key is None:
            return (
                self.create(kind, body) if method == "POST" else self.list(kind, dict(parse_qsl(url.query)))
            )
        require(key in self.stored[kind], f"{key} not found", 404)
        item = self.stored[kind][key]
        if method == "DELETE":
            del self.stored[kind][key]
        elif action:
            changes = {"terminate": {"state": "CANCELING"}, "enable": {"status": "ENABLED"}}
            item |= (changes | {"disable": {"status": "DISABLED"}})[action]
        elif kind == "runs" and self.script:
            step = self.script.pop(0)
            step = step(item) if callable(step) else step
            require(isinstance(step, str), "try again later", step)
            item["state"] = step
        return item

    def create(self, kind, body):
        self.bodies.append(body.decode())
        model, id_field, _ = KINDS[kind]
        parsed = MODELS.deserialize(SimpleNamespace(data=body), model)
        item = json.loads(body)
        require(MODELS.sanitize_for_serialization(parsed).keys() == item.keys(), "unknown field")
        if kind == "experiments":
            self.check_namespace(parsed.namespace)
        else:
            require(parsed.experiment_id in self.stored["experiments"], "no such experiment", 404)
            wanted = parse_pipeline(parsed.pipeline_spec).spec.root.input_definitions.parameters
            require(set(wanted) == set(parsed.runtime_config.parameters), "wrong parameters")
        if kind == "recurringruns":
            cron = parsed.trigger.cron_schedule.cron
            require(len(cron.split()) == 6 and croniter.is_valid(cron, second_at_beginning=True), "bad cron")
        item |= {id_field: str(uuid.uuid4()), "created_at": datetime.now(UTC).isoformat()}
        item |= {"runs": {"state": "PENDING"}, "recurringruns": {"status": "ENABLED"}}.get(kind, {})
        self.stored[kind][item[id_field]] = item
        return item

    def list(self, kind, query):
        items = list(self.stored[kind].values())[::-1]
        if "experiment_id" in query:
            items = [item for item in items if item["experiment_id"] == query["experiment_id"]]
        else:
            self.check_namespace(query.get("namespace"))
        for test in json.loads(query.get("filter", "{}")).get("predicates", []):
            require((test["key"], test["operation"]) == ("display_name", 1), "no such filter")
            items = [item for item in items if item["display_name"] == test["stringValue"]]
        # Short pages, so that every listing needs several.
        start = int(query.get("page_token") or 0)
        page = {KINDS[kind][2]: items[start : start + 2]} if items else {}
        return page | ({"next_page_token": str(start + 2)} if start + 2 < len(items) else {})

    def check_namespace(self, namespace):
        require(namespace or not self.namespace, "A namespace is required in multi-user mode")
        require((namespace or None) == self.namespace, f"not authorized in {namespace}", 403)


@contextlib.contextmanager
def kfp_api():
    api = KfpApi()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                status, reply = 200, api.answer(self.command, self.path, self.headers["Authorization"], body)
            except Refusal as refusal:
                status, reply = refusal.args[0], {"message": refusal.args[1]}
            except ParseError as error:
                status, reply = 400, {"message": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_DELETE = respond

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        api.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield api
        finally:
            server.shutdown()
