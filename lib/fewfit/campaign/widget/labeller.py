"""The `Labeller` widget, with its batch, results and progress pages."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import ipywidgets as w
import pandas as pd

from fewfit._validation import validate_integer
from fewfit.campaign import Campaign
from fewfit.campaign.config import CampaignOptions
from fewfit.campaign.storage import EntryKey
from fewfit.campaign.widget import files
from fewfit.campaign.widget.components import (
    CheckboxList,
    Download,
    EntryGrid,
    Message,
    create_button,
    format_paragraphs,
    set_visible,
)
from fewfit.campaign.widget.controller import LabellerController, RejectedInput, format_count
from fewfit.campaign.widget.forms import Options
from fewfit.campaign.widget.grid_data import Predictions, RowSearch, format_predictions, serialize_grid
from fewfit.campaign.widget.progress import plot_progress, summarize_progress
from fewfit.campaign.widget.setup_page import SetupPages, load_saved_options
from fewfit.campaign.widget.wizard import BATCH, PROGRESS, RESULTS, TABLE, Wizard
from fewfit.widgets.controls import create_control, create_row

INITIAL_ROW_LIMIT = 50
REFIT_DELAY = 0.4  # seconds after the last entry


def _resolve_options(path: Path, target: str | list[str] | None, arguments: CampaignOptions) -> Options:
    """Drop empty arguments and saved targets, so that rerunning a cell keeps options set in the widget."""
    options: Options = {name: value for name, value in arguments.items() if value not in (None, [], ())}
    targets = [target] if isinstance(target, str) else list(target or ())
    saved = load_saved_options(path, arguments.get("sheet"))
    are_saved = "goal" not in options and set(targets) <= {*saved.get("target", ()), *saved.get("goal", ())}
    return options if are_saved or not any(targets) else options | {"target": targets}


class Labeller(Wizard):
    """Run a campaign in a notebook. Each entry is saved immediately to the table's labels file.

    Parameters
    ----------
    table : str or Path, optional
        The table of experiments. Defaults to `last_table()`. Tables that are uploaded or generated in the
        widget are saved in the working directory.
    target : str or list of str, optional
        The target columns. Defaults to those saved in the labels file.
    batch : int, default=8
        Number of rows in a batch.
    shared : str or list of str, optional
        Factors that have one level in a whole batch, such as a plate's temperature. The learner selects it.
    **options
        The options that `Campaign` saves, such as `goal`, `bounds`, `classify`, `sources` and `ignore`.
    """

    controller: LabellerController

    def __init__(
        self,
        table: str | Path = "",
        target: str | list[str] | None = None,
        batch: int = 8,
        shared: str | Sequence[str] = (),
        **options: Unpack[CampaignOptions],
    ) -> None:
        super().__init__()
        self.setup = SetupPages(self, on_open=self._start_campaign)
        self._rejected_by_path: dict[Path, dict[EntryKey, RejectedInput]] = {}
        self._refit_timer: asyncio.TimerHandle | None = None
        self.undo_button, self.download = create_button("Undo").add_class("fewfit-repeatable"), Download()
        self.file_format = create_control(w.Dropdown, "as", 85, options=["xlsx", "csv"])
        self.on_change([self.undo_button], partial(self._apply_change, LabellerController.undo))
        self.shared_factors = CheckboxList(value=[shared] if isinstance(shared, str) else list(shared))
        self._build_batch_page(validate_integer("batch", batch, 1))
        self._build_results_page()
        self._build_progress_page()
        self.children += (self.download,)
        self.show_page(TABLE)
        self.set_status(
            "Open or upload a table with a row for each experiment that you could do, or make one."
        )
        if path := Path(table).expanduser() if table else files.last_table():
            with self.lock_action():
                names = self.shared_factors.value
                self.setup.open_table(path, _resolve_options(path, target, options), persist=False)
                if self.campaign and len(self.shared_factors.value) < len(names):
                    raise ValueError(f"shared must name features of the table; got {shared!r}.")

    @property
    def campaign(self) -> Campaign | None:
        """The open campaign, or None."""
        return self.setup.campaign

    def _build_batch_page(self, size: int) -> None:
        self.batch_size = create_control(w.BoundedIntText, "Rows", 95, value=size, min=1, max=max(size, 1536))
        self.keep_button = create_button(
            "Keep this batch", "Save it, to find it again tomorrow", primary=True
        )
        tooltip = "Rows that still wait for a result stay in the list"
        self.next_button = create_button("Next batch", tooltip, primary=True)
        self.dismiss_button = create_button("Dismiss", "Give up the rows that have no result yet")
        self.run_sheet_button = create_button(
            "Run sheet", "Download the waiting rows, with empty result columns"
        )
        self.run_sheet_upload = self.create_upload("Upload it filled in", self._record_run_sheet)
        self.batch_grid = EntryGrid(self._handle_grid_message)
        self.batch_summary = w.HTML().add_class("fewfit-scroll")
        actions = [self.keep_button, self.next_button, self.batch_size, self.dismiss_button, self.undo_button]
        run_sheet = w.HBox([self.run_sheet_button, self.file_format, self.run_sheet_upload])
        shared = self.shared_factors.add_label("Same in a whole batch")
        self.pages[BATCH].children = [
            create_row(*actions, run_sheet),
            shared,
            self.batch_grid,
            self.batch_summary,
        ]
        self.on_change([self.batch_size, self.shared_factors], self._update_proposal)
        self.on_change([self.keep_button], partial(self._apply_change, LabellerController.save_proposal))
        self.on_change([self.next_button], self._add_batch)
        self.on_change(
            [self.dismiss_button], partial(self._apply_change, lambda c: c.dismiss_rows(c.pending_ids))
        )
        self.on_change([self.run_sheet_button], self._export_run_sheet)

    def _build_results_page(self) -> None:
        self.query = create_control(
            w.Text, "Search", 380, placeholder="any row, by its id, features or result"
        )
        self.results_grid, self.match_count = EntryGrid(self._handle_grid_message), w.Label()
        actions = create_row(self.query, self.undo_button, self.match_count)
        self.pages[RESULTS].children = [actions, self.results_grid]
        self.on_change([self.query], self._search_rows)

    def _build_progress_page(self) -> None:
        self.progress_summary = w.HTML().add_class("fewfit-scroll")
        self.plot_target = create_control(w.Dropdown, "Plot", 200)
        predictions = create_button("Predictions", "Download every row's prediction, with its 90% interval")
        report = create_button("Report", "Download one page that explains the results")
        actions = create_row(report, predictions, self.file_format, self.plot_target)
        self.pages[PROGRESS].children = [actions, self.progress_summary, self.chart]
        self.on_change([self.plot_target], self._update_model_output)
        self.on_change(
            [predictions], lambda: self._export_table("predictions", self.controller.campaign.predictions)
        )
        self.on_change([report], lambda: self._export_file("report.html", self.controller.campaign.report))
        self.on_mark_click(self._search_clicked_row)

    def _start_campaign(self, campaign: Campaign) -> None:
        rejected = self._rejected_by_path.setdefault(campaign.path.resolve(), {})
        shared, factors = self.shared_factors, list(campaign.features.descriptions)
        names = map(campaign.sheet.table.match_name, shared.value)
        shared.options, shared.value = factors, [name for name in names if name in factors]
        self.controller = LabellerController(campaign, self.batch_size.value, shared.value, rejected)
        self._search, self._table_mtime = RowSearch(campaign), campaign.path.stat().st_mtime_ns
        self._predictions: Predictions = {}
        self._rendered_states: dict[str, object] = {}  # by page
        self.plot_target.options, self.plot_target.index = campaign.config.targets, 0
        set_visible(self.plot_target, len(campaign.config.targets) > 1)
        self.query.value = ""
        self.show_page(BATCH)
        if count := len(self.controller.pending_ids):
            rows = f"{format_count(count, 'row')} {'suggested' if self.controller.is_proposal else 'waiting'}"
            self.set_status(f"{campaign.path.name}: {rows}. Type each result and press Enter.")
        else:
            self.set_status(f"{campaign.path.name}: no row is left to measure.")

    def show_page(self, page: str) -> None:
        super().show_page(page)
        self._row_limit = INITIAL_ROW_LIMIT
        if page == RESULTS:
            self._search_rows()
        self._update_model_output()

    def _search_rows(self) -> None:
        self._matching_ids, self._row_limit = self._search.find_ids(self.query.value), INITIAL_ROW_LIMIT
        description = "found" if self.query.value.strip() else "with entries, the newest first"
        self.match_count.value = f"{format_count(len(self._matching_ids), 'row')} {description}"
        self._update_grid()

    def _search_clicked_row(self, datum: Message) -> None:
        if "id" in datum:
            self.query.value = datum["id"]
            self.show_page(RESULTS)

    def _update_grid(self) -> None:
        """Update the visible grid and the buttons, without fitting the model."""
        controller, campaign = self.controller, self.controller.campaign
        if self.current_page == RESULTS:
            grid, ids, predictions = self.results_grid, self._matching_ids, {}
        else:
            ids = list(dict.fromkeys([*controller.batch_ids, *(key.id for key in controller.rejected)]))
            grid, predictions = self.batch_grid, dict(self._predictions)
        visible_ids = [id for id in ids[: self._row_limit] if id in campaign.ids]  # a save can delete a row
        grid.table = serialize_grid(controller, visible_ids, predictions) | {
            "hidden_count": max(len(ids) - self._row_limit, 0),
            "source": f"{campaign.path} {campaign.config.worksheet}",
        }
        self.undo_button.disabled = not controller.undo_stack
        self.keep_button.disabled = not controller.is_proposal
        self.next_button.disabled = controller.is_proposal
        self.dismiss_button.disabled = self.run_sheet_button.disabled = not controller.pending_ids

    def _update_model_output(self) -> None:
        """Update the predictions, summary and plots of the current page if their inputs have changed."""
        if self.current_page not in (BATCH, PROGRESS):
            return
        campaign = self.controller.campaign
        batch_ids = [id for id in self.controller.batch_ids if id in campaign.ids]
        state = (campaign.storage.entries, campaign.notes, batch_ids, self.plot_target.value)
        is_stale = self._rendered_states.get(self.current_page) != state
        if self.current_page == BATCH:
            self._predictions = format_predictions(campaign, batch_ids) if is_stale else self._predictions
            self._update_grid()
            if is_stale:
                self.batch_summary.value = format_paragraphs(summarize_progress(campaign))
        elif is_stale:
            self.progress_summary.value = format_paragraphs(campaign.describe_progress())
            self.chart.show(plot_progress(campaign, self.plot_target.value, self.controller.pending_ids))
        self._rendered_states[self.current_page] = state

    def _schedule_refit(self) -> None:
        """Debounce `_update_model_output`, so that consecutive entries cause one fit."""
        if self._refit_timer:
            self._refit_timer.cancel()
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:  # no event loop outside a kernel
            self._update_model_output()
        else:
            self._refit_timer = loop.call_later(REFIT_DELAY, self.run_action, self._update_model_output)

    def _apply_change(self, action: Callable[[LabellerController], str]) -> None:
        """Run a controller action and show its message. The grid is updated even if it raises."""
        try:
            message = action(self.controller)
        finally:
            self._update_grid()
        self.set_status(message)
        self._schedule_refit()

    def _handle_grid_message(self, message: Message) -> None:
        def dispatch(controller: LabellerController) -> str:
            id, replicate, make_key = message["id"], message["replicate"], controller.storage.make_key
            match message["action"]:
                case "enter":
                    return controller.save_input(make_key(id, message["target"], replicate), message["text"])
                case "discard":
                    return controller.discard_input(make_key(id, message["target"], replicate))
                case "fail":
                    return controller.mark_failed(id, replicate)
                case "repeat":
                    return controller.add_replicate(id)
                case _:
                    return controller.dismiss_rows([id])

        self.run_action(
            self._show_more if message["action"] == "more" else partial(self._apply_change, dispatch)
        )

    def _show_more(self) -> None:
        self._row_limit *= 2
        self._update_grid()

    def _update_proposal(self) -> None:
        if self.controller.is_proposal:
            self._start_campaign(self.controller.campaign)

    def _add_batch(self) -> None:
        self.controller.require_all_saved()
        if self.controller.campaign.path.stat().st_mtime_ns != self._table_mtime:
            self.setup.reopen()
        if self.current_page == BATCH:  # reopening switches to a setup page if it needs input
            self.set_status("Choosing the next rows…")
            self.next_button.disabled = True  # so that no further click is queued during the fit
            try:
                message = self.controller.add_batch(self.batch_size.value, self.shared_factors.value)
            finally:
                self.next_button.disabled = False
            self._update_model_output()
            self.set_status(message)

    def _record_run_sheet(self, name: str, content: bytes) -> None:
        def record(**arguments: str) -> None:
            with files.create_temporary_file(name, content) as path:
                self._apply_change(lambda controller: controller.record_run_sheet(path, **arguments))

        self.run_with_prompts(record)

    def _export_file(self, suffix: str, write: Callable[..., object], **answers: str) -> None:
        """Call `write` with the table's path plus `suffix`, and download the file."""
        self.controller.require_all_saved()
        self.controller.storage.refresh()
        self._update_grid()
        path = Path(f"{self.controller.campaign.path}.{suffix}")
        self.set_status(f"Writing {path.name}…")
        backup_path = write(path, **answers)
        self.download.send_file(path)
        note = f" The earlier file is kept as {backup_path.name}." if isinstance(backup_path, Path) else ""
        self.set_status(f"Wrote {path.name} beside the table, and sent it to your browser's downloads.{note}")

    def _export_table(self, name: str, build_table: Callable[[], pd.DataFrame]) -> None:
        def write(path: Path, **answers: str) -> Path | None:
            return self.controller.campaign.export(build_table(), path, **answers)

        self.run_with_prompts(partial(self._export_file, f"{name}.{self.file_format.value}", write))

    def _export_run_sheet(self) -> None:
        self._apply_change(LabellerController.save_proposal)
        campaign = self.controller.campaign
        sheet = campaign.run_sheet(campaign.predict_rows(self.controller.pending_ids))
        self._export_table("run_sheet", lambda: sheet)
