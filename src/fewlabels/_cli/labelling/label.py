"""``fewlabels label``: label a study's rows in a browser."""

import sys
import threading
import warnings
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fewlabels._cli.options import Json, LabelDecimal, ModelName, numbers_by_target
from fewlabels._cli.output import print_json, say, warn
from fewlabels._core.bar import clear_progress
from fewlabels._core.errors import InputError
from fewlabels._core.progress import logger
from fewlabels._core.shell import shell_word
from fewlabels._core.study_files import is_study


def label(
    study: Path,
    /,
    *,
    port: int | None = None,
    no_browser: Annotated[bool, Parameter(show_default=False)] = False,
    images: Path | None = None,
    second_opinion: float = 0.0,
    model: ModelName | None = None,
    wanted_rmse: list[str] | None = None,
    wanted_margin: list[str] | None = None,
    wanted_total_margin: list[str] | None = None,
    host: str = "127.0.0.1",
    decimal: LabelDecimal = None,
    json: Json = False,
) -> None:
    """Open a page on which to label row after row, and watch the answer improve.

    Parameters
    ----------
    study
        The study's folder. In a new or empty one, the page starts from a table or pictures.
    port
        8742 by default, or a free one if that is taken. 0 always takes a free one.
    no_browser
        Only print the address.
    images
        The folder from which to show the pictures that the pool names.
    second_opinion
        The share of the rows that a second person labels too, such as 0.1.
    model
        The model to refit, as for fewlabels fit.
    wanted_rmse
        An error to reach, as for fewlabels fit. The page then says how many more labels it takes.
    wanted_margin
        The same for the mean, or a class's share.
    wanted_total_margin
        The same for the total, or a class's count.
    host
        The address to listen on. With 0.0.0.0, other machines can reach the page, unencrypted.
    """
    if not 0 <= second_opinion <= 1:
        raise InputError(
            f"--second-opinion {second_opinion:g} is no share. Give 0 to 1, such as 0.1."
        )
    if images and not images.is_dir():
        raise InputError(f"--images {images} is not a folder. Give the one that has the pictures.")
    import webbrowser

    from fewlabels._cli.labelling.commands import PageCommands
    from fewlabels._web.server import Server
    from fewlabels._web.settings import PageSettings

    # A word that is no number is refused now, and not at the first fit.
    numbers_by_target(
        (),
        wanted_rmse=wanted_rmse,
        wanted_margin=wanted_margin,
        wanted_total_margin=wanted_total_margin,
    )
    for_fit = {
        "model": [model] if model else None,
        "wanted-rmse": wanted_rmse,
        "wanted-margin": wanted_margin,
        "wanted-total-margin": wanted_total_margin,
    }
    given = {name: [[word] for word in words] for name, words in for_fit.items() if words}
    settings = PageSettings(study, PageCommands(), images, second_opinion, decimal, given)
    server = Server(settings, host, port)
    if not server.is_local:
        warn(["Anyone on this network who has the address can read and change the study."])
    if json:
        print_json({"url": server.address, "study": study})
    else:
        say(f"Label at {server.address}")
        say("Every label is saved as you give it. Press Ctrl-C to stop.")
    sys.stdout.flush()
    if not no_browser:
        # A text browser would not return, and so would keep the server from starting.
        threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    # From here on, progress and notes belong on the page.
    logger.disabled = True
    clear_progress()
    try:
        with warnings.catch_warnings(action="ignore"):
            server.run()
    finally:
        logger.disabled = False
    if is_study(study) and not json:
        pictures = f" --images {shell_word(images)}" if images else ""
        say(f"The labels are in {study}. To go on: fewlabels label {shell_word(study)}{pictures}")
