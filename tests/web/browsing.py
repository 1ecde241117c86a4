"""The browser, and what a person does in it."""

import shutil

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


def launch(playwright):
    """The system's Chromium, or else Playwright's own. It can look up no name."""
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    return playwright.chromium.launch(
        executable_path=next(filter(None, found), None),
        args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"],
    )


def shown(page, *not_these, ids=None):
    """The position of the row on show, once it is none of these."""
    names = [f"Row {name}" for name in (range(1, 1000) if ids is None else ids)]
    heading = page.locator("#row h2")
    expect(heading).to_be_visible()
    for row in not_these:
        expect(heading).not_to_have_text(names[row])
    return names.index(" ".join(heading.inner_text().split()[:2]))


def settle(page):
    expect(page.locator("#saved")).to_have_text("All saved")


def enter(page, text):
    page.keyboard.type(str(text))
    page.keyboard.press("Enter")


def paste(field, text):
    field.evaluate(
        """(input, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", text);
            input.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        }""",
        text,
    )


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def cell(page, row):
    return page.get_by_label(f"y for row {row + 1}", exact=True)
