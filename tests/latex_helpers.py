"""Compile generated tables with pdflatex."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pypdf
import pytest

from fewfit.plots.style import PAGE_WIDTH


def compile_tables(directory, output_directory, packages="booktabs,graphicx"):
    """Compile every .tex file in `directory` in one run, and return the log and the PDF's path."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH, so the generated tables were not compiled")
    tables = sorted(Path(directory).glob("*.tex"))
    assert tables, f"{directory} has no .tex file."
    lines = [
        rf"\documentclass{{article}}\usepackage{{{packages}}}",
        rf"\textwidth={PAGE_WIDTH}in \oddsidemargin=-0.33in \begin{{document}}",
        *(rf"\begin{{table}}[p]\centering\input{{{table.name}}}\end{{table}}\clearpage" for table in tables),
        r"\end{document}",
    ]
    for table in tables:
        shutil.copy(table, output_directory)
    (output_directory / "document.tex").write_text("\n".join(lines))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "document.tex"]
    process = subprocess.run(command, cwd=output_directory, capture_output=True, timeout=300)
    log = process.stdout.decode(errors="replace")
    assert process.returncode == 0, log[-2000:]
    return log, output_directory / "document.pdf"


def assert_tables_compile(directory):
    """Assert that the tables in `directory` compile and fit a journal's page. Return the PDF's text."""
    with tempfile.TemporaryDirectory() as output_directory:
        log, pdf_path = compile_tables(directory, Path(output_directory))
        assert not re.search("Overfull|Float too large", log), log
        return "\n".join(page.extract_text() for page in pypdf.PdfReader(pdf_path).pages)
