from facefit.components.base import component


@component
def crop_faces(plan: str) -> str:
    """Decode each photo once, and store its faces with room to turn and shift."""
    from facefit.steps import prepare

    return prepare.crop(plan)
