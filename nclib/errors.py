"""The one exception that reaches users as a line rather than a traceback."""

OUT_OF_MEMORY = "out of memory: lower compute.token_budget and run again; the batches stay as they are"
COPY_AGAIN = "copy the folder again, or have `notecontrast run` make it again"
DISK_FULL = "the disk is full: make room, and the same command resumes"


class UserError(Exception):
    """A mistake that the user can fix. The message is one line, names the cause and holds no note text."""

    def _render_traceback_(self) -> list[str]:
        """Give IPython the one line, to show in place of a traceback."""
        return [f"UserError: {self}"]


def forbidden(path: object) -> UserError:
    return UserError(f"no permission to read {path}; its owner can give it with chmod")


def in_a_line(error: BaseException) -> str:
    """Word an error for a widget, which has no place for a traceback. Only ours are free of note text."""
    if isinstance(error, KeyboardInterrupt):
        return "the kernel was interrupted; ask again to go on"
    return str(error) if isinstance(error, UserError) else f"the kernel stopped on {type(error).__name__}"
