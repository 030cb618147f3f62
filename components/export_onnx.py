from facefit.components.base import component


@component
def export_onnx(plan: str) -> str:
    """Write the ONNX file, and check it against the torch model."""
    from facefit.steps import export

    return export.export(plan)
