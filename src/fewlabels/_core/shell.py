"""Words of the commands that messages suggest."""

import shlex
import sys


def shell_word(path: object) -> str:
    """A path as it must be typed in a suggested command."""
    text = str(path)
    # It would otherwise be taken for an option.
    text = f"./{text}" if text.startswith("-") and text != "-" else text
    return (f'"{text}"' if " " in text else text) if sys.platform == "win32" else shlex.quote(text)
