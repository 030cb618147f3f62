from facefit.components.base import component


@component
def train_backbone(plan: str) -> str:
    """Train the encoder and the first-stage head on subset A."""
    from facefit.steps import train

    return train.backbone(plan)
