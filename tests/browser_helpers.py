"""Inspect and operate rendered charts, in JupyterLab or in an offline page."""

from playwright.sync_api import expect

expect.set_options(timeout=30_000)

# Returns a description of each layout defect of a widget.
FIND_LAYOUT_DEFECTS = """widget => {
    const bounds = widget.getBoundingClientRect(), defects = [];
    const boxes = [...widget.querySelectorAll('figure')].map(plot => plot.getBoundingClientRect());
    if (widget.scrollWidth > widget.clientWidth + 2) defects.push('horizontal overflow');
    if (Math.max(...boxes.map(box => box.right)) < bounds.right - 30) defects.push('unused width');
    if (boxes.some(box => box.width < 155 || box.height < 145)) defects.push('plot below the minimum size');
    if (boxes.some(box => box.right > bounds.right + 1)) defects.push('plot outside the widget');
    for (const text of widget.querySelectorAll('figure svg text')) {
        const {a, b} = text.getCTM();
        const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
        if (size < 10.9) defects.push(`"${text.textContent}" is ${size} pixels high`);
    }
    const status = widget.querySelector('[role=status]')?.getBoundingClientRect();
    if (!status || status.top > bounds.top + 10) defects.push('no status line at the top');
    return defects;
}"""


def wait_until(page, check):
    """Retry `check` for up to 30 seconds while it raises AssertionError, and return its result."""
    for _ in range(150):
        try:
            return check()
        except AssertionError:
            page.wait_for_timeout(200)
    return check()


def assert_legible(widget):
    def check():
        assert widget.evaluate(FIND_LAYOUT_DEFECTS) == []

    wait_until(widget.page, check)


def find_plot(widget, title):
    return widget.locator("figure", has=widget.page.locator("figcaption", has_text=title)).first


def get_text_marks(figure):
    """The text marks, such as query numbers or table cells."""
    return figure.locator(".mark-text.role-mark text")


def get_point_marks(figure):
    return figure.locator(".mark-symbol.role-mark").first.locator("path")


def get_rendered_marks(figure, mark_type):
    """A plot's marks of one type, such as "text" or "symbol", with their viewport coordinates.

    Unlike `get_text_marks` and `get_point_marks`, this also works with the canvas renderer.
    """
    figure.scroll_into_view_if_needed()
    return figure.evaluate(
        """(figure, mark_type) => {
        const view = figure.vegaView, bounds = figure.querySelector('canvas, svg')?.getBoundingClientRect();
        if (!bounds) return [];
        const left = bounds.x + view.origin()[0] + view.padding().left;
        const top = bounds.y + view.origin()[1] + view.padding().top;
        return view.scenegraph().root.items[0].items
            .filter(mark => mark.role === 'mark' && mark.marktype === mark_type)
            .flatMap(mark => mark.items)
            .map(({x, y, text, shape, fill}) => ({x: left + x, y: top + y, text, shape, fill}));
    }""",
        mark_type,
    )


def wait_for_query_numbers(figure, query_count):
    """Wait until the query numbers 1 to `query_count` are rendered, and return their marks."""

    def check():
        marks = get_rendered_marks(figure, "text")
        assert [str(mark["text"]) for mark in marks] == [str(number) for number in range(1, query_count + 1)]
        return marks

    return wait_until(figure.page, check)


def read_rendered_table(figure):
    """{row label: its cells from left to right}, from the screen positions of the text."""
    return figure.evaluate("""figure => {
        const getCentreY = text => {
            const box = text.getBoundingClientRect();
            return box.top + box.height / 2;
        };
        const cells = [...figure.querySelectorAll('.mark-text.role-mark text')];
        cells.sort((a, b) => a.getBoundingClientRect().x - b.getBoundingClientRect().x);
        const rows = [...figure.querySelectorAll('.role-axis-label text')].map(label => [
            label.textContent,
            cells.filter(cell => Math.abs(getCentreY(cell) - getCentreY(label)) < 5)
                .map(cell => cell.textContent),
        ]);
        return Object.fromEntries(rows.filter(([, rowCells]) => rowCells.length));
    }""")


def move_mouse_to(mark):
    """Move the mouse to the centre of `mark`, even if another element covers it."""
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    mark.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def click_mark(mark):
    move_mouse_to(mark)
    mark.page.mouse.down()
    mark.page.mouse.up()


def set_slider(widget, index, value):
    readout = widget.locator(".widget-readout").nth(index)
    readout.fill(str(value))
    readout.press("Enter")


def click_button(widget, name):
    widget.get_by_role("button", name=name, exact=True).click()


def download_svg(widget):
    with widget.page.expect_download() as download:
        click_button(widget, "Save SVG")
    return download.value.path().read_text(encoding="utf-8")
