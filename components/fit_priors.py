from facefit.components.base import component


@component
def fit_priors(plan: str) -> str:
    """Cluster the training shapes with K-Means."""
    from facefit.steps import prepare

    return prepare.priors(plan)
