"""The widget's frame: tabbed pages, and prompts that are answered with buttons."""

from collections.abc import Callable, Mapping
from functools import partial

import ipywidgets as w

from fewfit.campaign import Unsettled
from fewfit.campaign.widget.components import Upload, create_button, set_visible
from fewfit.campaign.widget.forms import DATE_LABELS, DECIMAL_LABELS
from fewfit.widgets.controls import create_row
from fewfit.widgets.dashboard import Dashboard

type Actions = Mapping[str, Callable[[], None]]  # by button label

TABLE, COLUMNS, BATCH, RESULTS, PROGRESS = "Table", "Columns and goals", "Batch", "All results", "Progress"
MAX_PROMPT_BUTTONS = 8
_LABEL_TEMPLATES = {  # by `Unsettled.choice`
    "sheet": "Worksheet {}",
    "id": "Use {} as the id",
    "features": "Use {} as a feature",
    "ignore": "Leave out {}",
    "old_labels": "They belong to {}",
    "classify": "Read as classes: {}",
}
_OPTION_LABELS = {
    "decimal": {mark: f"Decimal {label}" for mark, label in DECIMAL_LABELS.items()},
    "dates": {order: label.capitalize() for order, label in DATE_LABELS.items()},
    "changed_rows": {"keep": "They are the same experiments", "separate": "They are other experiments"},
    "conflicts": {"table": "Use the table's value", "saved": "Use the saved value"},
    "conditions": {"run_sheet": "Use the run sheet's conditions", "table": "Use the table's conditions"},
    "existing": {"backup": "Keep it under a new name"},
    "repeats": {"replicate": "Add as replicates", "replace": "Replace the earlier results"},
}


def _format_option(choice: str, option: str) -> str:
    """Return the label of the button that passes `option` as the argument `choice`."""
    if choice == "renamed":
        old, _, new = option.rpartition("=")
        return f"{old} is now {new}" if new else f"{old} was removed"
    return _OPTION_LABELS.get(choice, {}).get(option) or _LABEL_TEMPLATES.get(choice, "{}").format(option)


class Wizard(Dashboard):
    """Shows one of `pages` at a time, under the status line and the buttons of the current prompt."""

    def __init__(self) -> None:
        super().__init__(height=240)
        self.add_class("fewfit-labeller")
        self.tabs = {page: create_button(page) for page in (TABLE, COLUMNS, BATCH, RESULTS, PROGRESS)}
        self.pages = {page: w.VBox() for page in self.tabs}
        self.prompt_buttons: dict[str, w.Button] = {}
        self.prompt_actions: Actions = {}
        self._prompt_bar = create_row()
        tab_bar = create_row(*self.tabs.values()).add_class("fewfit-tabs")
        self.set_children(self._prompt_bar, tab_bar, *self.pages.values())
        for page, tab in self.tabs.items():
            self.on_change([tab], partial(self.show_page, page))

    def show_page(self, page: str) -> None:
        self.current_page = page
        for name, tab in self.tabs.items():
            (tab.add_class if name == page else tab.remove_class)("fewfit-current")
            set_visible(self.pages[name], name == page)

    def create_upload(self, label: str, action: Callable[[str, bytes], None]) -> Upload:
        return Upload(label, lambda name, content: self.run_action(partial(action, name, content)))

    def set_status(self, message: str, alert: bool = False) -> None:
        """Set the status line, which closes any prompt."""
        super().set_status(message, alert)
        self._prompt_bar.children, self.prompt_buttons, self.prompt_actions = (), {}, {}

    def show_prompt(self, message: str, actions: Actions) -> None:
        self.set_status(message, alert=True)
        self.prompt_actions = actions
        self.prompt_buttons = {label: create_button(label, tooltip=label) for label in actions}
        for label, button in self.prompt_buttons.items():
            self.on_change([button], partial(self._run_prompt_action, label, button))
        self._prompt_bar.children = tuple(self.prompt_buttons.values())

    def _run_prompt_action(self, label: str, button: w.Button) -> None:
        if self.prompt_buttons.get(label) is button:  # a double click's second event arrives after closing
            self.prompt_actions[label]()

    def show_options(self, error: Unsettled, on_select: Callable[[str], None]) -> None:
        """Prompt for one of `error.options`, and pass it to `on_select`."""
        options = [*error.options[:-1][: MAX_PROMPT_BUTTONS - 1], *error.options[-1:]]  # last: "removed"
        actions = {_format_option(error.choice, option): partial(on_select, option) for option in options}
        self.show_prompt(error.cause, actions)

    def run_with_prompts(self, action: Callable[..., None], **arguments: str) -> None:
        """Call `action(**arguments)`. If it raises Unsettled, prompt for that argument and call it again."""
        try:
            action(**arguments)
        except Unsettled as error:
            if (name := error.choice) == "classify":  # an option of the campaign, not of `action`
                raise ValueError(error.cause) from error
            self.show_options(error, lambda value: self.run_with_prompts(action, **arguments | {name: value}))
