"""How the training loop talks to whatever runs it."""

from pathlib import Path

from facefit.errors import FacefitError


class DivergedError(FacefitError):
    """The loss has exploded, or is no longer a number."""


class StoppedError(BaseException):
    """The step was asked to stop. Like KeyboardInterrupt, it passes through `except Exception`."""


class Callback:
    """Does nothing. With several processes, only the first one's is called."""

    def progress(self, step: int, steps: int) -> None:
        """After every step."""

    def metrics(self, step: int, values: dict[str, float]) -> None:
        """Mean losses since the last call, and now and then `val_nme`."""

    def saved(self, checkpoint: Path) -> None:
        """After a checkpoint has been written."""

    def note(self, text: str) -> None:
        """Something that the user should know."""

    def wants_validation(self) -> bool:
        """Whether to validate after this step, beside the usual times. For a single process only."""
        return False

    def should_stop(self) -> bool:
        return False
