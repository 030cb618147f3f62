from facefit.components.base import component


@component
def fetch_data(job: str, kfp_run: str) -> str:
    """Get the data version, settle the recipe, and open the MLflow run. Gives the plan, or "unchanged"."""
    from facefit.steps.fetch import fetch

    return fetch(job, kfp_run)
