from facefit.components.base import component


@component
def prepare_study(job: str, kfp_run: str) -> list[str]:
    """Create the study or find it again, and make the crops and priors. Gives each worker's plan."""
    from facefit.steps import study

    return study.prepare(job, kfp_run)
