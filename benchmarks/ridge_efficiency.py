"""The label efficiency of every strategy when the model is the paper's ridge."""

from benchmarks.label_efficiency import DEVELOPMENT_DATASETS, SEED
from benchmarks.measure import format_markdown_table, load_uci_datasets
from fewfit import compare
from fewfit.active.registry import STRATEGIES
from fewfit.data.datasets import GREEDY_DATASETS, load_available_datasets

RUNS = 5


def run_section() -> str:
    data = load_available_datasets(GREEDY_DATASETS) | load_uci_datasets("regression")
    held_out = {name: table for name, table in data.items() if name not in DEVELOPMENT_DATASETS.split()}
    curves = compare(held_out, STRATEGIES, RUNS, model="ridge", random_state=SEED, n_jobs=-1, progress=False)
    auc = curves.pivot_table("rmse", "dataset", "strategy", "sum", sort=False)
    ratios = auc.div(auc.pop("igs"), axis=0)
    ratios = ratios[ratios.mean().sort_values().index]
    ratios.loc["Mean"] = ratios.mean()
    header = ["Data set", *(f"`{name}`" for name in ratios)]
    return format_markdown_table(header, ratios.map("{:.3f}".format).itertuples())
