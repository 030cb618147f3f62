from facefit.components.base import component


@component
def run_trials(plan: str) -> str:
    """Train trials until the study has its total, and then the seed repeats."""
    from facefit.steps import study

    return study.work(plan)
