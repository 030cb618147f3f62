"""The errors that the command line prints without a traceback."""


class FacefitError(ValueError):
    """Something that the user can put right. The message names the cause and, where it can, the fix."""


class RecipeError(FacefitError):
    """A recipe's own values cannot work. In a study, that fails the trial and not its worker."""
