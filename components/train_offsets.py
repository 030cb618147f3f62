from facefit.components.base import component


@component
def train_offsets(plan: str) -> str:
    """Train the offset network on subset B, which the first stage has not seen."""
    from facefit.steps import train

    return train.offsets(plan)
