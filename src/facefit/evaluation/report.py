"""One HTML file for a run, with no script and nothing to fetch, so it shows in MLflow, Kubeflow or a mail."""

from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from facefit.evaluation.assess import SUSPECT_RATIO
from facefit.evaluation.metrics import FAILURE_THRESHOLD
from facefit.stored import parse_document


def write_report(
    folder: Path, path: Path, *, title: str, decision: dict[str, Any] | None, lineage: dict[str, str]
) -> None:
    """Turn what `assess` left in `folder` into a page. `decision` is the gate's, where it has ruled."""
    paths = folder / "metrics.json", folder / "details.json"
    scores, details = (parse_document(file.read_bytes(), file) for file in paths)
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
