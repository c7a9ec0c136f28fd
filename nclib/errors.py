"""The one exception that reaches users as a line rather than a traceback."""

OUT_OF_MEMORY = "out of memory: lower compute.token_budget and run again; the batches stay as they are"
DISK_FULL = "the disk is full: make room, and the same command resumes"


class UserError(Exception):
    """A mistake that the user can fix. The message is one line, names the cause and holds no note text."""

    def _render_traceback_(self) -> list[str]:
        """Give IPython the one line, to show in place of a traceback."""
        return [f"UserError: {self}"]
