import pytest


@pytest.fixture
def change_control():
    """A function that sets `control.value`, or clicks a button, and asserts that the chart was updated."""

    def apply_change(widget, control, value=None):
        previous_view = widget.chart.view
        if value is None:
            control.click()
        else:
            control.value = value
        assert widget.error is None
        assert widget.chart.view != previous_view

    return apply_change
