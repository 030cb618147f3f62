from facefit.components.base import component


@component
def evaluate_model(plan: str) -> str:
    """Score the ONNX file through Landmarker."""
    from facefit.steps import publish

    return publish.evaluate(plan)
