"""Run each section in a separate process, and replace its part of docs/benchmarks.md."""

import os
import platform
import re
import subprocess
import sys
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks import ROOT

SECTIONS = {  # the name in `make bench SECTIONS=` and docs/benchmarks.md -> module
    "picking": "query_speed",
    "quality": "label_efficiency",
    "ridge": "ridge_efficiency",
    "learning": "regression_campaigns",
    "seeking": "optimization",
    "classification": "classification_campaigns",
    "transfer": "transfer",
    "boosting_accuracy": "boosting_accuracy",
    "boosting_few_rows": "boosting_few_rows",
    "boosting_regression": "boosting_regression",
    "boosting": "boosting_speed",
    "boosting_regression_speed": "boosting_regression_speed",
    "files": "file_io",
    "processes": "processes",
    "widgets": "widgets",
    "labelling": "labelling",
}
LIBRARIES = "numpy numba pandas sklearn mne fpsample skactiveml lightgbm xgboost"


def describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    processor = match[1] if (match := re.search(r"model name\s*: (.*)", cpu_info)) else platform.processor()
    versions = ", ".join(f"{name} {import_module(name).__version__}" for name in LIBRARIES.split())
    system = f"{platform.system()}, Python {platform.python_version()}"
    return f"{processor}, {os.cpu_count()} cores, {system}; {versions}."


def publish_section(section: str, text: str) -> None:
    page = ROOT / "docs" / "benchmarks.md"
    pattern = rf"(<!-- {section} -->\n).*?(<!-- end -->)"
    page.write_text(
        re.sub(pattern, lambda m: f"{m[1]}{text}\n{m[2]}", page.read_text("utf-8"), flags=re.S), "utf-8"
    )


if __name__ == "__main__":
    sections = sys.argv[1:] or list(SECTIONS)
    if unknown := [section for section in sections if section not in SECTIONS]:
        sys.exit(f"Unknown section {unknown[0]!r}. Choose from: {', '.join(SECTIONS)}.")
    if len(sections) == 1:
        warnings.simplefilter("ignore")
        publish_section(sections[0], import_module(f"benchmarks.{SECTIONS[sections[0]]}").run_section())
        publish_section("machine", describe_machine())
    else:
        for section in sections:
            subprocess.run([sys.executable, "-m", "benchmarks", section], check=True)
