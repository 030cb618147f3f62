"""One HTML file for a run, with no script and nothing to fetch, so it shows in MLflow, Kubeflow or a mail."""

import json
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from facefit.errors import FacefitError
from facefit.evaluation.assess import FORMAT, SUSPECT_RATIO
from facefit.evaluation.metrics import FAILURE_THRESHOLD


def write_report(
    folder: Path, path: Path, *, title: str, decision: dict[str, Any] | None, lineage: dict[str, str]
) -> None:
    """Turn what `assess` left in `folder` into a page. `decision` is the gate's, where it has ruled."""
    scores, details = (json.loads((folder / name).read_bytes()) for name in ("metrics.json", "details.json"))
    if details["format"] > FORMAT:
        raise FacefitError(f"{folder} was written by a newer facefit: upgrade to read it")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8")).render(
        title=title,
        decision=decision,
        lineage=lineage,
        scores=scores,
        details=details,
        charts={
            name: b64encode((folder / f"{name}.png").read_bytes()).decode()
            for name in ("ced", "point_errors")
        },
        threshold=FAILURE_THRESHOLD,
        suspect_ratio=SUSPECT_RATIO,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8", errors="replace")
