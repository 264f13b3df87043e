"""Read the page as its user does."""


def names(page):
    """Return the ids of the tests that the current view lists."""
    return page.locator("section:not([hidden]) .test code").all_text_contents()


def paste(page):
    """Return the clipboard's text, by pasting it into a new box."""
    page.evaluate("document.body.appendChild(document.createElement('textarea')).focus()")
    page.keyboard.press("Control+v")
    return page.locator("textarea").last.input_value()
