from facefit.components.base import component


@component
def pick_best(plans: list[str]) -> None:
    """Once all workers have ended, write the best trial's recipe, the plots and the verdict."""
    from facefit.steps import study

    study.pick(plans[0])
