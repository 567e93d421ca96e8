"""A campaign's self-contained HTML report."""

from datetime import date
from html import escape
from pathlib import Path

from fewfit._files import write_atomically
from fewfit.campaign import summary
from fewfit.campaign.model import LearnerAdapter
from fewfit.campaign.report import diagnostics, progress
from fewfit.campaign.report.components import Section
from fewfit.plots.browser.page import render_page


def write_report(model: LearnerAdapter, path: Path) -> list[str]:
    """Implement `Campaign.report`."""
    config, storage = model.config, model.storage
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report's path must end in .html; got {path.name}.")
    if path.exists() and path.samefile(config.path):
        raise ValueError(f"{path.name} holds your data, so it is not overwritten. Choose another name.")
    best = model.learner.best(summary.BEST_ROW_COUNT) if config.goal and model.can_predict else None
    validations = diagnostics.run_cross_validation(model)
    sections = [
        progress.build_best_section(model, best),
        diagnostics.build_effects_section(model, validations),
        diagnostics.build_accuracy_section(model, validations),
        diagnostics.build_problems_section(model),
    ]
    stopping = progress.build_stopping_section(model, best)  # first, because the history discards the fit
    sections += [progress.build_history_section(model), stopping]

    *notes, counts = summary.describe_counts(storage)
    overview, columns = Section("summary", "In short"), Section("table", "How the table was read")
    conclusions = [line for section in sections for line in section.conclusions]
    overview.add_paragraph(f"Studied: {summary.format_targets(storage)}.", counts)
    overview.add_list(conclusions)
    overview.add_paragraph(*notes)
    columns.add_list(summary.describe_columns(storage))

    title = f"Report on {config.path.name}" + (f", {config.worksheet}" if config.worksheet else "")
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    byline = f"Made with fewfit on {date.today()}. Hover over a chart for its values."
    header = f"<header><h1>{escape(title)}</h1><p>{byline}</p></header>"
    body = "".join(section.to_html() for section in [overview, *sections, columns])
    write_atomically(path, render_page(title, f"<style>{style}</style>{header}{body}").encode())
    return conclusions
