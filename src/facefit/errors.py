"""The one error type that the command line prints without a traceback."""


class FacefitError(ValueError):
    """Something that the user can put right. The message names the cause and, where it can, the fix."""
