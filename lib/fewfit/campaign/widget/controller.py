"""The widget's actions on a campaign, with undo. Each action returns a status message."""

from pathlib import Path
from typing import NamedTuple

from fewfit.campaign import Campaign, Entry, Unsettled
from fewfit.campaign.storage import Changes, EntryKey
from fewfit.tables.entries import FAILED, PENDING


class RejectedInput(NamedTuple):
    text: str
    error: str
    row: list[str]  # the id and features, because an id can pass to another row of a newer table


class UndoStep(NamedTuple):
    description: str
    before: Changes
    after: Changes


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class LabellerController:
    """The displayed batch, the rejected inputs and the undo stack of a campaign.

    A newly suggested batch is a proposal until the first change, so opening a table writes nothing.
    `rejected` is updated in place, so that it survives reopening the table.
    """

    def __init__(
        self, campaign: Campaign, batch_size: int, shared: list[str], rejected: dict[EntryKey, RejectedInput]
    ) -> None:
        self.campaign, self.storage, self._rejected = campaign, campaign.storage, rejected
        self.is_proposal = not self.storage.batch_ids
        self.batch_ids: list[str] = list(campaign.next_batch(batch_size, shared=shared).iloc[:, 0])
        self.undo_stack: list[UndoStep] = []
        self._sort_pending_first()

    @property
    def rejected(self) -> dict[EntryKey, RejectedInput]:
        """The rejected inputs whose worksheet, target and row exist in this campaign."""
        config = self.campaign.config
        return {
            key: rejected
            for key, rejected in self._rejected.items()
            if key.sheet == config.worksheet
            and key.target in config.targets
            and self._get_row(key.id) == rejected.row
        }

    def _get_row(self, id: str) -> list[str]:
        return self.storage.get_rows([id]).iloc[0].tolist() if id in self.campaign.ids else []

    @property
    def pending_ids(self) -> list[str]:
        entries = self.storage.entries.items()
        pending = {self.campaign.ids[index] for (index, _, _), entry in entries if entry.status == PENDING}
        return [id for id in self.batch_ids if self.is_proposal or id in pending]

    def get_saved_entry(self, key: EntryKey) -> Entry | None:
        """Return the entry in the labels file, ignoring the table's cell."""
        return record.entry if (record := self.storage.records.get(key)) else None

    def is_empty(self, key: EntryKey) -> bool:
        return (entry := self.storage.get_entry(key)) is None or entry.status == PENDING

    def make_keys(self, id: str, replicate: int = 1) -> list[EntryKey]:
        config = self.campaign.config
        return [EntryKey(config.worksheet, id, target, replicate) for target in config.targets]

    def _sort_pending_first(self) -> None:
        """Called only for a new batch, because rows must not move during data entry."""
        pending = set(self.pending_ids)
        self.batch_ids.sort(key=lambda id: id not in pending)

    def _record_undo_step(self, description: str, before: Changes) -> bool:
        """Push an undo step if any entry differs from `before`, and return whether one does."""
        after = {key: self.get_saved_entry(key) for key in before}
        if after != before:
            self.undo_stack.append(UndoStep(description, before, after))
        self.batch_ids = list(dict.fromkeys([*self.batch_ids, *self.storage.batch_ids]))
        return after != before

    def save_proposal(self) -> str:
        """Mark a proposed batch as pending, except rows that another process has measured since."""
        if self.is_proposal:
            self.storage.refresh()
            self.campaign.hold([id for id in self.batch_ids if any(map(self.is_empty, self.make_keys(id)))])
            self.is_proposal = False
        return "This batch is saved. It stays until all its results are in, or you dismiss it."

    def save_input(self, key: EntryKey, text: str) -> str:
        """Parse and save `text`. On failure, add it to `rejected` and raise ValueError."""
        try:
            entry, previous = self.storage.parse_entry(key, text), self.get_saved_entry(key)
            if entry is None and key.id in self.batch_ids and previous:
                entry = Entry(None, PENDING)  # a cleared input in the batch is pending again
            if entry:
                self.save_proposal()
            if (current := self.get_saved_entry(key)) not in (previous, entry) and not self.is_empty(key):
                raise ValueError(f"It was set to {current} elsewhere, so it was not changed.")
            before = self.storage.save({key: entry})
        except (ValueError, OSError) as error:
            cause = error.cause if isinstance(error, Unsettled) else str(error)
            self._rejected[key] = RejectedInput(text, cause, self._get_row(key.id))
            raise ValueError(f"Not saved for {key.id}. {cause}") from error
        self._rejected.pop(key, None)
        is_changed = self._record_undo_step(f"the entry for {key.id}", before)
        if text.strip() and self.is_empty(key):
            return f"{key.id} is held: its {key.target} is pending."
        if not is_changed:
            return f"The {key.target} of {key.id} is as it was."
        if self.is_empty(key):
            return f"Erased the {key.target} of {key.id}."
        suffix = " The batch is complete." if key.id in self.batch_ids and not self.pending_ids else ""
        return f"Saved {entry} as the {key.target} of {key.id}.{suffix}"

    def discard_input(self, key: EntryKey) -> str:
        self._rejected.pop(key, None)
        return f"The {key.target} of {key.id} is as it was."

    def mark_failed(self, id: str, replicate: int) -> str:
        """Mark the empty targets of one replicate as failed."""
        self.save_proposal()
        changes = dict.fromkeys(filter(self.is_empty, self.make_keys(id, replicate)), Entry(None, FAILED))
        if not changes:
            raise ValueError(f"{id} is unchanged, since none of its boxes is empty. Type failed in the box.")
        self._record_undo_step(f"the failure of {id}", self.storage.save(changes))
        for key in changes:
            self._rejected.pop(key, None)
        return f"Saved failed as the {' and '.join(key.target for key in changes)} of {id}."

    def add_replicate(self, id: str) -> str:
        """Add a pending replicate of a row, unless it already has one."""
        self.save_proposal()
        self._record_undo_step(f"the replicate of {id}", self.campaign.hold([id]))
        return f"{id} is in the batch for a replicate, which will not replace its earlier result."

    def dismiss_rows(self, ids: list[str]) -> str:
        if len(ids) < len(self.pending_ids):
            self.save_proposal()
        previous_count = len(self.pending_ids)
        self._record_undo_step("the dismissal", self.campaign.dismiss(ids))
        self.batch_ids, self.is_proposal = self.storage.batch_ids, False
        for key in [key for key in self.rejected if key.id in ids and self.is_empty(key)]:
            del self._rejected[key]
        rows = format_count(previous_count - len(self.pending_ids), "row")
        suffix = " Rows that the table itself calls pending stay." if set(ids) & set(self.pending_ids) else ""
        return f"Dismissed {rows}, which may be suggested again.{suffix}"

    def require_all_saved(self) -> None:
        for key, (text, error, _) in self.rejected.items():
            raise ValueError(
                f"{text!r} is not saved for {key.id}. Correct it first, or press Esc in its box. {error}"
            )

    def add_batch(self, size: int, shared: list[str]) -> str:
        """Suggest `size` rows and mark them as pending. Rows that are already pending stay in the batch."""
        self.require_all_saved()
        self.storage.refresh()
        if not (new_ids := list(self.campaign.suggest(size, shared=shared).iloc[:, 0])):
            return "No row is left to suggest."
        before = self.campaign.hold(new_ids)
        self.batch_ids = [id for id in self.storage.batch_ids if id not in new_ids] + new_ids
        self.is_proposal = False
        self._record_undo_step("the new batch", before)
        self._sort_pending_first()
        earlier_count = len(self.pending_ids) - len(new_ids)
        suffix = f", beside {earlier_count:,} still waiting" if earlier_count else ""
        return f"{format_count(len(new_ids), 'row')} to measure{suffix}. Type each result and press Enter."

    def record_run_sheet(self, path: Path, **arguments: str) -> str:
        if not (before := self.campaign.record_sheet(path, **arguments)):
            return f"{path.name} has no result that is not saved already."
        if self.is_proposal:
            self.batch_ids, self.is_proposal = [], False  # the proposal predates these observations
        self._record_undo_step(f"the results from {path.name}", before)
        return f"Saved {format_count(len(before), 'result')} from {path.name}."

    def undo(self) -> str:
        """Revert the last step. If another process has changed its entries, drop it and raise ValueError."""
        if not self.undo_stack:
            return "Nothing to undo."
        self.storage.refresh()
        description, before, after = self.undo_stack[-1]
        if conflicts := [key.id for key in after if self.get_saved_entry(key) != after[key]]:
            self.undo_stack.pop()
            raise ValueError(f"Did not undo {description}: {conflicts[0]} has been changed elsewhere since.")
        pending_keys = [key for key, entry in before.items() if entry and entry.status == PENDING]
        self.storage.save(before, batch=[key for key in pending_keys if not after[key]])
        self.undo_stack.pop()
        removed_ids = {key.id for key, entry in before.items() if entry is None}
        remaining_ids = [id for id in self.batch_ids if id not in removed_ids]
        self.batch_ids = list(dict.fromkeys([*remaining_ids, *self.storage.batch_ids]))
        return f"Undid {description}."
