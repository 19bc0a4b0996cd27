"""For the tests that take the ``page`` fixture."""

#: Each must stay text in HTML, SVG, LaTeX and CSV.
AWKWARD_NAMES = ["<b>a</b> & b", "100%_of_it", "$x_1$ and $", "=1+1"]


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], "it scrolls sideways"
