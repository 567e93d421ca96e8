"""`fewfit reproduce`, which executes notebooks with papermill, and `fewfit notebooks`, which copies them."""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple
lazy import ast
lazy import logging
lazy import shutil
lazy import tempfile
lazy import time

lazy import nbformat
lazy import papermill
lazy import yaml
lazy from jupyter_client.kernelspec import KernelSpec
lazy from jupyter_client.manager import AsyncKernelManager
lazy from nbclient.exceptions import CellTimeoutError, DeadKernelError
lazy from nbformat import NotebookNode

lazy from fewfit._files import get_resource_directory, write_atomically
lazy from fewfit._notebooks import MISSING_DATASETS_KEY, as_list
lazy from fewfit._validation import make_unknown_value_error
lazy from fewfit.cli.pages import write_pages
lazy from fewfit.cli.sweep import expand_sweep, format_combination, write_merged_curves
lazy from fewfit.data.datasets import format_missing_summary

CELL_TIMEOUT = 6 * 3600  # seconds; downloading the public EEG recordings takes one cell
KERNEL_METADATA = {"display_name": "Python 3", "language": "python", "name": "python3"}
FLAG_PARAMETERS = ("runs", "scheduler")  # these have flags, and are ignored by notebooks that lack them

type Parameters = dict[str, object]


class _Job(NamedTuple):
    """One execution of a notebook. `swept` holds those of its `parameters` that a sweep varies."""

    path: Path
    parameters: Parameters
    swept: Parameters

    @property
    def subdirectory(self) -> Path:
        return Path("sweep", format_combination(self.swept)) if self.swept else Path()


def add_commands(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "reproduce",
        help="run the notebooks and save every table and figure",
        description="Run notebooks through papermill. Results go to DIR/figures and DIR/notebooks.",
    )
    parser.set_defaults(run=_run_reproduce)
    add = parser.add_argument
    add("notebooks", nargs="*", metavar="NOTEBOOK", help="a name, number or path (default: all)")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--runs", metavar="N", help="repetitions of each experiment (default: the papers')")
    add("--scheduler", metavar="ADDRESS", help="run the studies on this Dask cluster")
    add(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook parameter; a list is written a,b or [a, b]",
    )
    add(
        "--sweep",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUES"),
        help="run one notebook for each combination of the values a,b,... and merge the curves",
    )
    add("--html", action="store_true", help="also write the notebooks as linked pages that need no Python")

    parser = commands.add_parser("notebooks", help="copy the notebooks and the example sheet to a folder")
    parser.set_defaults(run=_copy_notebooks)
    parser.add_argument("directory", type=Path, metavar="DIR")


def _copy_notebooks(options: argparse.Namespace) -> None:
    for source in [*_find_notebooks([]), get_resource_directory("data") / "example_sheet.csv"]:
        destination = options.directory / source.name
        if destination.exists():
            print(f"Kept your {destination}")
        else:
            write_atomically(destination, source.read_bytes())
            print(f"Wrote {destination}")


def _run_reproduce(options: argparse.Namespace) -> None:
    overrides = dict(options.parameters)
    overrides |= {name: text for name in FLAG_PARAMETERS if (text := getattr(options, name))}
    paths, jobs = _find_notebooks(options.notebooks), []
    for combination in expand_sweep(options.sweep, overrides):
        for path, parameters in _resolve_parameters(paths, overrides | combination).items():
            if combination and (len(paths) > 1 or not {"out", *combination} <= set(parameters)):
                raise ValueError(f"--sweep needs one notebook with the parameters {['out', *combination]}.")
            job = _Job(path, parameters, {name: parameters[name] for name in combination})
            if job in jobs:
                raise ValueError(f"--sweep has duplicate values: {job.swept} occurs twice.")
            jobs.append(job)
    destination = _execute_and_publish(jobs, options.out)
    for subdirectory in dict.fromkeys(job.subdirectory for job in jobs if options.html):
        print(f"Open {write_pages(destination / subdirectory)}", file=sys.stderr)


def _find_notebooks(names: list[str]) -> list[Path]:
    """Resolve notebook numbers, names and paths. An empty list selects all bundled notebooks."""
    bundled = sorted(get_resource_directory("notebooks").glob("*.ipynb"))
    by_name = {key: path for path in bundled for key in (path.stem, path.name, path.stem[:2], path.stem[3:])}
    by_name |= {str(int(path.stem[:2])): path for path in bundled if path.stem[:2].isdigit()}
    by_name |= {name: Path(name) for name in names if Path(name).is_file()}
    for name in names:
        if name not in by_name:
            raise make_unknown_value_error("notebook", name, [path.stem for path in bundled])
    return [by_name[name] for name in names] or bundled


def _find_tagged_cells(notebook: NotebookNode, tag: str) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def _read_defaults(path: Path) -> Parameters:
    """Read the parameters cell. A default that is not a literal is None."""
    # papermill.inspect_notebook skips lines with a second "=", and truncates strings at "#".
    defaults: Parameters = {}
    for cell in _find_tagged_cells(nbformat.read(path, 4), "parameters"):
        for node in ast.parse(cell.source).body:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
                try:
                    defaults[name] = ast.literal_eval(node.value)
                except ValueError:
                    defaults[name] = None
    return defaults


def _parse_value(text: str, default: object) -> object:
    """Convert command-line `text` to the type of `default`."""
    if isinstance(default, str):
        return text
    if isinstance(default, list | tuple):
        return [_parse_value(item, default[0] if default else "") for item in as_list(text)]
    if isinstance(default, bool):
        return {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}[text.lower()]
    return type(default)(text) if isinstance(default, int | float) else yaml.safe_load(text)


def _resolve_parameters(paths: list[Path], overrides: dict[str, str]) -> dict[Path, Parameters]:
    """Map each notebook to the parsed `overrides` that it declares, plus a placeholder for `out`."""
    if "out" in overrides:
        raise ValueError("The parameter 'out' cannot be set with -p or --sweep; use --out.")
    defaults = {path: _read_defaults(path) for path in paths}
    jobs: dict[Path, Parameters] = {path: {"out": ""} if "out" in defaults[path] else {} for path in paths}
    for name, text in overrides.items():
        declared = {path: values[name] for path, values in defaults.items() if name in values}
        if not declared and name not in FLAG_PARAMETERS:
            raise make_unknown_value_error("parameter", name, set().union(*defaults.values()) - {"out"})
        for path, default in declared.items():
            try:
                jobs[path][name] = _parse_value(text, default)
            except (ValueError, KeyError, yaml.YAMLError) as error:
                raise ValueError(f"Parameter {name} takes a value like {default!r}; got {text!r}.") from error
    return jobs


def _create_kernel_manager_class(checkpoints: Path) -> type[AsyncKernelManager]:
    """Create a kernel manager that launches `sys.executable`, whichever kernels are registered."""
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=CRITICAL"]
    environment = {"FEWFIT_BATCH": "1", "FEWFIT_CHECKPOINTS": str(checkpoints).replace("$", "$$")}
    environment["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # the unused debugger warns about frozen modules
    spec = KernelSpec(argv=argv, language="python", env=environment)
    return type("CurrentPythonKernelManager", (AsyncKernelManager,), {"kernel_spec": spec})


def _execute_notebook(path: Path, parameters: Parameters, staging: Path, checkpoints: Path) -> NotebookNode:
    logging.getLogger("papermill").setLevel(logging.ERROR)
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # it logs the cell's traceback after SIGINT
    try:
        notebook = papermill.execute_notebook(
            path,
            None,
            parameters | ({"out": str(staging)} if "out" in parameters else {}),
            kernel_name="python3",
            language="python",
            progress_bar=False,
            execution_timeout=CELL_TIMEOUT,
            stderr_file=sys.stderr,
            kernel_manager_class=_create_kernel_manager_class(checkpoints),
        )
    except papermill.PapermillExecutionError as error:
        first_line = error.source.strip().partition("\n")[0]
        location = f"cell {error.cell_index + 1 - bool(parameters)} (`{first_line}`)"
        raise ValueError(f"{path.name} failed in {location}: {error.ename}: {error.evalue}") from error
    except (CellTimeoutError, DeadKernelError) as error:
        raise ValueError(f"{path.name} did not finish: {error}") from error
    for widgets in notebook.metadata.get("widgets", {}).values():  # papermill ignores Output widgets' errors
        for model in widgets.get("state", {}).values():
            for output in model["state"].get("outputs", []):
                if output["output_type"] == "error":
                    raise ValueError(f"{path.name} failed in a widget: {output['ename']}: {output['evalue']}")
    return notebook


def _serialize_notebook(notebook: NotebookNode, parameters: Parameters) -> bytes:
    """Serialize without what varies between runs: timings, paths, stderr and widget state."""
    for cell in _find_tagged_cells(notebook, "injected-parameters"):
        cell.source = "\n".join(f"{name} = {value!r}" for name, value in parameters.items() if name != "out")
        cell.id = "injected-parameters"
        if not cell.source:
            notebook.cells.remove(cell)
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        cell.execution_count = count
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
            if "application/vnd.jupyter.widget-view+json" in output.get("data", {}):
                output.data = {"text/markdown": "*Run this notebook in JupyterLab to use the widget.*"}
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata.get("tags") else {}
    notebook.metadata = {"kernelspec": KERNEL_METADATA, "language_info": {"name": "python"}}
    return f"{nbformat.writes(notebook)}\n".encode()


def _copy_existing_results(out: Path, staging: Path) -> dict[Path, int]:
    """Copy the results that notebooks read as input, and return the copies' modification times."""
    (staging / "figures").mkdir(parents=True)
    sources = [*out.glob("figures/*.parquet"), *out.glob("figures/*.json")]
    copies = [Path(shutil.copy2(source, staging / "figures")) for source in sources]
    return {copy: copy.stat().st_mtime_ns for copy in copies}


def _contains_originals(out: Path, paths: list[Path]) -> bool:
    """Whether publishing to `out` would overwrite the source notebooks or a checkout's results."""
    overwrites_source = any(path.resolve().parent == (out / "notebooks").resolve() for path in paths)
    return overwrites_source or (out / "lib" / "fewfit").is_dir()


def _execute_and_publish(jobs: list[_Job], out: Path) -> Path:
    """Execute in a staging directory, publish only if all notebooks succeed, and return the destination."""
    checkpoints = out.resolve() / ".checkpoints"  # kept after a failure, so that the next run resumes
    out.mkdir(parents=True, exist_ok=True)
    missing_datasets: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as directory:
        staging = Path(directory)
        input_times: dict[Path, int] = {}
        for job in jobs:
            (path, parameters, swept), job_directory = job, staging / job.subdirectory
            if not (job_directory / "figures").exists():
                input_times |= _copy_existing_results(out, job_directory)
            print(f"Running {path.name} {format_combination(swept)}".rstrip(), file=sys.stderr)
            start_time = time.perf_counter()
            notebook = _execute_notebook(path, parameters, job_directory, checkpoints)
            for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
                missing_datasets |= output.get("metadata", {}).get(MISSING_DATASETS_KEY, {})
            content = _serialize_notebook(notebook, parameters)
            write_atomically(job_directory / "notebooks" / path.name, content)
            print(f"  done in {time.perf_counter() - start_time:.0f} s", file=sys.stderr)

        for file, modification_time in input_times.items():
            if file.exists() and file.stat().st_mtime_ns == modification_time:
                file.unlink()
        if sweep := {staging / job.subdirectory / "figures": job.swept for job in jobs if job.swept}:
            write_merged_curves(sweep, staging / "figures")
        is_redirected = missing_datasets and _contains_originals(out, [job.path for job in jobs])
        destination = out / "results" if is_redirected else out
        files = [*staging.glob("**/figures/*"), *staging.glob("**/notebooks/*")]
        for file in files:
            write_atomically(destination / file.relative_to(staging), file.read_bytes())
    shutil.rmtree(checkpoints, ignore_errors=True)

    if missing_datasets:
        note = f", so the results in {out / 'figures'} stay as they were" if destination != out else ""
        print(f"This run is incomplete{note}.\n{format_missing_summary(missing_datasets)}", file=sys.stderr)
    directories = f"{destination / 'figures'} and {destination / ('sweep' if sweep else 'notebooks')}"
    print(f"Wrote {len(files)} files to {directories}", file=sys.stderr)
    return destination
