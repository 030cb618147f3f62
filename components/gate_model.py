from kfp.dsl import HTML, Metrics, Output

from facefit.components.base import component


@component
def gate_model(plan: str, report: Output[HTML], metrics: Output[Metrics]) -> None:
    """Promote the new version if it beats the champion, and write the report."""
    from pathlib import Path

    from facefit.steps import publish

    publish.gate(plan, Path(report.path), metrics)
