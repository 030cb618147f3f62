"""The Kubeflow Pipelines API, through `kfp.Client`: with time limits, and with failures as one line."""

import contextlib
import io
import json
import os
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import kfp
from kfp.client import TokenCredentialsBase
from kfp.dsl.graph_component import GraphComponent
from kfp_server_api import (
    ApiException,
    V2beta1Experiment,
    V2beta1GetHealthzResponse,
    V2beta1RecurringRun,
    V2beta1Run,
)
from urllib3.exceptions import HTTPError

from facefit.errors import FacefitError
from facefit.ops.cluster_settings import web_address
from facefit.outages import cause, redact
from facefit.project import Project

TIMEOUT_SECONDS = 20.0
# A model's experiment, runs and schedule are all called facefit-NAME, unlike the rest of a namespace.
PREFIX = "facefit-"


class Unreachable(FacefitError):
    """The API gave no answer this time. It may give one later."""


@dataclass(frozen=True)
class _Token(TokenCredentialsBase):
    """Read for each request, because a projected token expires during a long run."""

    variable: str
    file: Path | None

    def get_token(self) -> str:
        token = (self.file.read_text("utf-8-sig") if self.file else os.environ.get(self.variable, "")).strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise FacefitError(f"{self.file or self.variable} must hold a bearer token and nothing else")
        return token

    def refresh_api_key_hook(self, config: Any) -> None:
        config.api_key["authorization"] = self.get_token()


class _Client(kfp.Client):
    def __init__(self, **options: Any) -> None:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            super().__init__(**options)
        # The client offers no time limit, so a silent server would hang it for ever. Without retries it
        # also stops following redirects, which lead to a login page.
        pool = self._run_api.api_client.rest_client.pool_manager
        send, limits = pool.request, {"timeout": TIMEOUT_SECONDS, "retries": False}
        pool.request = lambda *arguments, **given: send(*arguments, **given | limits)

    def get_kfp_healthz(self, sleep_duration: int = 0) -> V2beta1GetHealthzResponse:
        """The constructor asks this, with five tracebacks on a failure, only to guess a namespace."""
        return V2beta1GetHealthzResponse()


def model_name(item: V2beta1Experiment | V2beta1RecurringRun) -> str:
    return item.display_name.removeprefix(PREFIX)


def _ours(items: list[Any]) -> list[Any]:
    return [item for item in items if (item.display_name or "").startswith(PREFIX)]


class Kubeflow:
    def __init__(self, project: Project, url: str | None = None) -> None:
        self.settings = settings = project.settings.cluster
        # Without an address, kfp.Client would use whichever cluster the kubeconfig has selected.
        address = settings.url if url is None else url
        if address is None:
            raise FacefitError("no cluster is set: give --cluster URL, or set cluster.url in facefit.yaml")
        try:
            self.url = web_address(address)
        except ValueError as error:
            raise FacefitError(f"--cluster: {error}") from None
        token_file, ca_file = (
            project.root / Path(name).expanduser() if name else None
            for name in (settings.token_file, settings.ca_file)
        )
        has_token = token_file or os.environ.get(settings.token_variable)
        self._token = _Token(settings.token_variable, token_file) if has_token else None
        self._client = _Client(host=self.url, credentials=self._token, ssl_ca_cert=ca_file and str(ca_file))

    def link(self, run_id: str) -> str:
        return f"{self.url}/#/runs/details/{run_id}"

    def start(self, pipeline: GraphComponent, job: str, name: str) -> str:
        with self._request(pipeline, job, name) as request:
            return self._client.run_pipeline(job_name=PREFIX + name, **request).run_id

    def run(self, run_id: str) -> V2beta1Run:
        with self._asking():
            return self._client.get_run(run_id)

    def runs(self, name: str | None, limit: int) -> Iterator[tuple[str, V2beta1Run]]:
        """The latest runs of one model or of each, with the model's name."""
        for experiment in _ours(self._pages(self._client.list_experiments, "experiments")):
            if name in (None, model_name(experiment)):
                found = self._pages(
                    self._client.list_runs, "runs", limit, experiment_id=experiment.experiment_id
                )
                yield from ((model_name(experiment), run) for run in found)

    def terminate(self, run_id: str) -> None:
        with self._asking():
            self._client.terminate_run(run_id)

    def schedule(self, pipeline: GraphComponent, job: str, name: str, cron: str) -> V2beta1RecurringRun:
        # One firing at a time, and none for the times that were missed: each would read the same data.
        with self._request(pipeline, job, name) as request:
            return self._client.create_recurring_run(
                job_name=PREFIX + name, cron_expression=cron, max_concurrency=1, no_catchup=True, **request
            )

    def schedules(self) -> list[V2beta1RecurringRun]:
        return _ours(self._pages(self._client.list_recurring_runs, "recurring_runs"))

    def enable(self, schedule_id: str, enabled: bool) -> None:
        with self._asking():
            (self._client.enable_recurring_run if enabled else self._client.disable_recurring_run)(
                schedule_id
            )

    def unschedule(self, schedule_id: str) -> None:
        with self._asking():
            self._client.delete_recurring_run(schedule_id)

    @contextlib.contextmanager
    def _request(self, pipeline: GraphComponent, job: str, name: str) -> Iterator[dict[str, Any]]:
        """What a run and a schedule have in common."""
        with TemporaryDirectory() as folder, self._asking():
            package = str(Path(folder, "pipeline.yaml"))
            kfp.compiler.Compiler().compile(pipeline, package)
            experiment = self._client.create_experiment(PREFIX + name, namespace=self.settings.namespace)
            yield {
                "experiment_id": experiment.experiment_id,
                "pipeline_package_path": package,
                "params": {"job": job},
                "service_account": self.settings.service_account,
            }

    def _pages(
        self, ask: Callable[..., Any], field: str, limit: int | None = None, **query: str
    ) -> list[Any]:
        found: list[Any] = []
        where = {"namespace": self.settings.namespace, "sort_by": "created_at desc", **query}
        token = ""
        while limit is None or len(found) < limit:
            with self._asking():
                page = ask(page_token=token, page_size=min(limit or 50, 50), **where)
            found += getattr(page, field) or []
            if not (token := page.next_page_token):
                break
        return found[:limit]

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            # The client prints links on standard output, which is for results.
            with contextlib.redirect_stdout(io.StringIO()):
                yield
        except (HTTPError, ApiException) as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> FacefitError:
        where, status = f"Kubeflow Pipelines at {self.url}", getattr(error, "status", 0)
        if not status:
            why = cause(error) if isinstance(error, HTTPError) else "its TLS certificate is not trusted"
            advice = "Check the address, any `kubectl port-forward`, and cluster.ca_file."
            return Unreachable(f"cannot reach {where}: {why}. {advice}")
        try:
            said = str(json.loads(getattr(error, "body", ""))["message"])
        except ValueError, KeyError, TypeError:
            said = getattr(error, "reason", "")
        if self._token:
            said = said.replace(self._token.get_token(), "***")
        message = f"{where} answered {status}: {redact(' '.join(said.split()))[:400].rstrip('.')}."
        if status in (401, 403) or 300 <= status < 400:
            source = self.settings.token_file or self.settings.token_variable
            return FacefitError(f"{message} Check the address, the token in {source}, and cluster.namespace.")
        if status == 404:
            return FacefitError(
                f"{message} Check the address: behind Kubeflow's gateway it ends in /pipeline."
            )
        if "namespace" in said.lower() and not self.settings.namespace:
            message += " Multi-user Kubeflow needs cluster.namespace in facefit.yaml."
        return (Unreachable if status >= 500 or status == 429 else FacefitError)(message)
