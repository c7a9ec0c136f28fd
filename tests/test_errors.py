import os
import subprocess
import sys

# In a process of its own, because a shell changes the builtins and `__main__` for good.
SCRIPT = """
import sys
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance(colors="nocolor")
assert not any([shell.run_cell(cell).success for cell in sys.argv[1:]])
"""


def test_a_user_error_in_a_cell_is_one_line_and_any_other_error_keeps_its_traceback(tmp_path):
    cells = ["from nclib.errors import UserError\nraise UserError('seed: not a number')", "raise KeyError"]
    variables = os.environ | {"IPYTHONDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, *cells], env=variables, text=True)
    first, rule, second, *_ = printed.splitlines()
    assert first == "UserError: seed: not a number" and set(rule) == {"-"}
    assert second.startswith("KeyError") and "Traceback" in second
