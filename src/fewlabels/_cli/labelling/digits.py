"""A study for trying the page, on pictures that anyone can label."""

from pathlib import Path

from fewlabels._cli.labelling.label import label
from fewlabels._cli.output import say


def label_digits(folder: Path, budget: int, seed: int, json: bool) -> None:
    """Scikit-learn's handwritten digits from 1 to 4."""
    import numpy as np
    import polars as pl
    from matplotlib.image import imsave
    from scipy.ndimage import zoom
    from sklearn.datasets import load_digits

    from fewlabels._study.study import Study

    data = load_digits()
    pixels = data.images[np.isin(data.target, [1, 2, 3, 4])]
    names = [f"digit-{number}.png" for number in range(1, len(pixels) + 1)]
    # The ink in each of 16 squares makes fewer columns than 64 pixels would.
    ink = pixels.reshape(-1, 4, 2, 4, 2).sum(axis=(2, 4)).reshape(-1, 16).T
    squares = [f"ink {across}{down}" for down in "1234" for across in "ABCD"]
    pool = pl.DataFrame({"picture": names} | dict(zip(squares, ink, strict=True)))
    study = Study.create(
        folder, pool, "digit", id="picture", task="classification", random_state=seed
    )
    study.ask(budget)
    study.remember(classes={"digit": [1, 2, 3, 4]})
    (pictures := folder / "pictures").mkdir()
    for name, image in zip(names, pixels, strict=True):
        imsave(
            pictures / name,
            zoom(np.pad(image, 2), 8),
            cmap="gray_r",
            vmin=1.5,
            vmax=16,
        )
    if not json:
        say(f"{len(names)} handwritten digits (Alpaydin and Kaynak, 1998). Press each one's key.")
    label(folder, port=0, images=pictures, json=json)
