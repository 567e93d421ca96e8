"""The setup pages, which open, upload or generate a table and assign the roles of its columns."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import ipywidgets as w

from fewfit.campaign import Campaign, Unsettled, list_worksheets
from fewfit.campaign.config import parse_classify
from fewfit.campaign.factors import FactorSheetError
from fewfit.campaign.storage import OPTIONS, LabelsFile
from fewfit.campaign.widget import files
from fewfit.campaign.widget.components import create_button
from fewfit.campaign.widget.forms import ColumnsForm, FactorsForm, Options
from fewfit.campaign.widget.wizard import BATCH, COLUMNS, PROGRESS, RESULTS, TABLE, Actions, Wizard
from fewfit.widgets.controls import create_control, create_row


def load_saved_options(path: Path, sheet: str | None) -> Options:
    """Return the options that the labels file has for `sheet`, by default the most recent worksheet."""
    options_by_sheet = LabelsFile(path).get_metadata(OPTIONS)
    sheet = sheet or next(reversed(options_by_sheet), "")
    return options_by_sheet.get(sheet, {}) | {"sheet": sheet or None}


class SetupPages:
    """Fills the TABLE and COLUMNS pages of `wizard`, and passes each campaign to `on_open`."""

    def __init__(self, wizard: Wizard, on_open: Callable[[Campaign], None]) -> None:
        self._wizard, self._on_open = wizard, on_open
        self.campaign: Campaign | None = None
        self._path: Path | None = None  # set once the table is readable, even if `campaign` is None
        self._options: Options = {}  # override the saved options
        formats = "CSV, TSV, Excel or Parquet"
        self.path_field = create_control(w.Text, "Path", 380, placeholder=formats, continuous_update=False)
        self.open_button = create_button("Open")
        self.upload = wizard.create_upload("Upload a table", self._handle_upload)
        self.factors_form, self.columns_form = FactorsForm(), ColumnsForm()
        sources = create_row(self.path_field, self.open_button, self.upload)
        heading = w.HTML("<br><b>Or start from the ranges of your factors</b>")
        wizard.pages[TABLE].children = [sources, heading, self.factors_form]
        wizard.pages[COLUMNS].children = [self.columns_form]
        wizard.on_change([self.path_field, self.open_button], self._open_entered_path)
        wizard.on_change(
            [self.factors_form.create_button], partial(wizard.run_with_prompts, self._generate_table)
        )
        wizard.on_change(
            [self.columns_form.sheet], lambda: self.reopen({"sheet": self.columns_form.sheet.value})
        )
        wizard.on_change(
            [self.columns_form.apply_button], lambda: self.reopen(self.columns_form.get_options())
        )
        self._update_tabs()

    def _update_tabs(self) -> None:
        self._wizard.tabs[COLUMNS].disabled = self._path is None
        for page in (BATCH, RESULTS, PROGRESS):
            self._wizard.tabs[page].disabled = self.campaign is None

    def open_table(self, path: Path, options: Options, persist: bool = True) -> None:
        """Open a campaign, or prompt for what is missing. `persist` saves `path` and `options` at once."""
        self._wizard.set_status(f"Opening {path.name}…")
        self.campaign, self._path, self._options, self.path_field.value = None, None, options, str(path)
        try:
            campaign = Campaign(path, **options)
        except FactorSheetError:
            self.factors_form.load_factor_sheet(path)
            self._wizard.set_status(
                f"{path.name} lists factors. Name the results to measure, and make the table."
            )
        except ValueError as error:
            self._handle_open_error(path, error)
        else:
            self._set_campaign(campaign, persist)
        finally:
            if self._path is None:
                self._wizard.show_page(TABLE)
            self._update_tabs()

    def reopen(self, options: Options | None = None) -> None:
        """Open the current table again, with new `options` or else with the current ones."""
        if self._path:
            self.open_table(self._path, options or self._options, persist=options is not None)

    def _handle_open_error(self, path: Path, error: ValueError) -> None:
        options = self._options
        saved = load_saved_options(path, options.get("sheet")) if options.get("remembered", True) else {}
        self.columns_form.set_options(path, list_worksheets(path), merged := saved | options, None)
        self._path = path
        self._wizard.show_page(COLUMNS)
        if not isinstance(error, Unsettled):
            raise error

        def retry(option: str) -> None:
            is_list = error.choice in ("features", "ignore", "renamed")
            value = [*(merged.get(error.choice) or ()), option] if is_list else option
            if error.choice == "classify":
                value = [*(f"{n}={'|'.join(x)}" for n, x in parse_classify(options.get("classify"))), option]
            self.open_table(path, options | {error.choice: value})

        if error.choice == "target":
            self._wizard.set_status(
                f"Choose the result column of {path.name} and its goal, then press Apply."
            )
        else:
            self._wizard.show_options(error, retry)

    def _set_campaign(self, campaign: Campaign, persist: bool) -> None:
        path, table, id_column = campaign.path, campaign.sheet.table, campaign.sheet.id_column
        sheets = (list_worksheets(path) if table.sheet else {}) | {table.sheet: list(table.cells)}
        options = campaign.config.options | {"sheet": table.sheet, "id": id_column}
        self.columns_form.set_options(path, sheets, options, campaign)
        self._path = path
        self._wizard.show_page(COLUMNS)
        self._on_open(campaign)
        self.campaign = campaign
        if persist:
            files.save_last_table(path)
            if self._options:
                campaign.storage.save({})
            self._options = {"sheet": table.sheet} if table.sheet else {}

    def _open_entered_path(self) -> None:
        if text := self.path_field.value.strip().strip('"'):
            self.open_table(Path(text).expanduser(), {})

    def _generate_table(self, decimal: str | None = None) -> None:
        path, targets, notes = self.factors_form.write_candidates(decimal)
        self.open_table(path, {"target": targets})
        if self.campaign:
            self._wizard.show_page(COLUMNS)
            self._wizard.set_status(
                f"Made {path.name}. {' '.join(notes)} Now choose a goal, and press Apply."
            )

    def _handle_upload(self, name: str, content: bytes) -> None:
        """Store and open an upload. One with the name of the open table replaces it, in its directory."""
        wizard, path, options = self._wizard, Path(name), {}
        if self._path and self._path.name == name:
            path, options = self._path, self._options
        backup_path = files.store_upload(path, content)
        try:
            self.open_table(path, options)
        except ValueError as error:
            wizard.set_status(str(error), alert=True)
        if backup_path is None:
            return
        note = f"The earlier file is kept as {backup_path.name}."
        if wizard.current_page == BATCH:
            wizard.set_status(f"The campaign goes on with the newer {name}. {note}")
        else:
            recovery_actions = self._build_recovery_actions(path, backup_path, options)
            wizard.show_prompt(f"{wizard.status} {note}", {**wizard.prompt_actions, **recovery_actions})

    def _build_recovery_actions(self, path: Path, backup_path: Path, options: Options) -> Actions:
        def open_upload() -> None:
            self.open_table(files.restore_backup(path, backup_path), {})

        def open_backup() -> None:
            files.restore_backup(path, backup_path)
            self.open_table(path, options)

        return {"Start a separate campaign": open_upload, "Go back to the earlier file": open_backup}
