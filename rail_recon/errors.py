"""The one exception family. Its message is a single line that names the cause and, where there is one, the remedy."""


class RailReconError(Exception):
    """A fault that the user can act on: shown as one line, without a traceback."""
