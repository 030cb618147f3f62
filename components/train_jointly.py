from facefit.components.base import component


@component
def train_jointly(plan: str) -> str:
    """Fine-tune the whole network on subsets A and B."""
    from facefit.steps import train

    return train.joint(plan)
