from facefit.components.base import component


@component
def register_model(plan: str) -> str:
    """Log the scores and pictures, and store the model as a new version."""
    from facefit.steps import publish

    return publish.register(plan)
