"""The one exception that reaches users as a line rather than a traceback."""


class UserError(Exception):
    """A mistake that the user can fix. The message is one line, names the cause and holds no note text."""
