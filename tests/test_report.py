import hashlib
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pypdf
import pytest
from sklearn.linear_model import Ridge

from fewfit import load_dataset
from fewfit._files import get_resource_directory
from fewfit.active.ridge import PaperRidge
from fewfit.data.datasets import GREEDY_DATASETS
from fewfit.plots.style import apply_style, create_figure
from fewfit.report import Report, as_list, gather, model_from, strategies_from

SPECIAL_CHARACTERS = r"[5% & \input{x}] $a_b^c$ <i>#1</i> ~ -- λ"


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    source = "from sklearn.linear_model import Ridge\nready = Ridge(3)\ndef make(): return Ridge(4)\n"
    (tmp_path / "user_module.py").write_text(source + "def igs(pool): return pool.distance\n")
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("value", ["a,b c", "[a, b c]", "['a', 'b c']", " a, b c,", ("a", "b c")])
def test_as_list_parses_each_notation(value):
    assert as_list(value) == ["a", "b c"]


def test_strategies_from_keeps_built_in_on_name_collision(user_module):
    assert list(strategies_from("gsx", "user_module:igs")) == ["random", "gsx", "igs"]
    both = strategies_from("igs,random", "user_module:igs", "")
    assert list(both) == ["random", "igs", "user_module:igs"]
    assert both["igs"] == "igs"
    with pytest.raises(ValueError, match="'user_module:absent' cannot be imported"):
        strategies_from("user_module:absent")


def test_model_from_accepts_instance_class_or_factory(user_module):
    references = ["user_module:ready", "user_module.py:make", "sklearn.linear_model:Ridge"]
    assert [model_from(reference).alpha for reference in references] == [3, 4, 1]
    assert model_from("", "ridge") == "ridge"
    assert model_from("auto") == "auto"


def test_gather_adds_user_table_under_distinct_name():
    table_arguments = get_resource_directory("data") / "yacht.csv", "resistance"
    assert list(gather("yacht", *table_arguments)) == ["yacht.csv"]
    names = list(gather("all", *table_arguments, beside=True))
    assert names[-1] == "yacht.csv"
    assert len(names) >= 10
    assert set(names[:-1]) <= set(GREEDY_DATASETS)


@pytest.mark.parametrize(("figure_width", "expected_width"), [(4.5, 3.5), (10, 7.16)])
def test_figure_pdf_has_journal_width_and_embedded_fonts(figure_width, expected_width, tmp_path):
    figure = create_figure(figure_width, 2)
    apply_style(lambda: figure.add_subplot(title="cost in $ per $"))()
    Report(tmp_path).figure(figure, "a")
    page = pypdf.PdfReader(tmp_path / "figures/a.pdf").pages[0]
    assert page.mediabox.width / 72 == pytest.approx(expected_width)
    assert "cost in $ per $" in page.extract_text()
    fonts = [font.get_object() for font in page["/Resources"]["/Font"].values()]
    assert fonts
    assert all("/FontFile2" in font["/DescendantFonts"][0].get_object()["/FontDescriptor"] for font in fonts)


def test_show_bolds_best_per_group_and_omits_nan(tmp_path):
    ours = pd.DataFrame({"gsx": [0.9, -0.25], "igs": [0.8, np.nan]}, pd.Index(["a", "b"], name="dataset"))
    table = pd.concat({"ours": ours, "paper": -ours, "other": ours[["gsx"]]}, axis=1)
    html = Report(tmp_path).show(table, "t", best="min", among=["ours", "paper"]).data
    lines = (tmp_path / "figures/t.tex").read_text().splitlines()
    assert r"dataset & GSx & iGS & GSx & iGS & GSx \\" in lines
    assert r"a & 0.90 & \textbf{0.80} & \textbf{$-$0.90} & $-$0.80 & 0.90 \\" in lines
    assert r"b & \textbf{$-$0.25} &  & \textbf{0.25} &  & $-$0.25 \\" in lines
    assert html.count("<b>") == 4
    assert "nan" not in html.lower()


def test_table_bolds_column_best_per_row_block(tmp_path):
    index = pd.MultiIndex.from_product([["a", "b"], ["x", "y"]], names=["dataset", "variant"])
    table = pd.DataFrame({"f1": [1, 2, 4, 3], "seconds": [5, 6, 8, 7]}, index)
    Report(tmp_path).table(table, "t", best={"f1": "max", "seconds": "min"})
    bold = (tmp_path / "figures/t.tex").read_text().split(r"\textbf{")[1:]
    assert [text[0] for text in bold] == ["5", "2", "4", "7"]


def test_show_escapes_html_and_latex(tmp_path):
    table = pd.DataFrame(
        {SPECIAL_CHARACTERS: [1e-9, 2]},
        pd.Index([SPECIAL_CHARACTERS, SPECIAL_CHARACTERS[::-1]], name="dataset"),
    )
    assert "<i>" not in Report(tmp_path).show(table, "t").data
    assert r"{[}5\% \& \textbackslash{}input\{x\}{]} \$a\_b" in (tmp_path / "figures/t.tex").read_text()
    if shutil.which("pdflatex"):
        document = (
            r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{figures/t}\end{document}"
        )
        subprocess.run(["pdflatex", "-halt-on-error", "-jobname=t", document], cwd=tmp_path, check=True)
        assert "<i>#1</i>" in pypdf.PdfReader(tmp_path / "t.pdf").pages[0].extract_text()


def test_record_stores_checksums_settings_and_versions(tmp_path):
    X, y = load_dataset("yacht")
    data = {"a": (X, y), "same": (X.copy(), y.copy()), "other": (X, y.mask(y.index == 7, 1e-9 + y))}
    Report(tmp_path).record("r", data, random_state=np.int64(3), model=Ridge(2), strategies={"f": as_list})
    record = json.loads((tmp_path / "figures/r_record.json").read_text())
    assert record["data"]["a"] == record["data"]["same"] != record["data"]["other"]
    assert record["settings"]["random_state"] == 3
    assert record["settings"]["model"]["alpha"] == 2
    assert record["settings"]["strategies"]["f"].endswith(":as_list")
    assert record["versions"]["numpy"] == np.__version__


def read_source_hashes(directory, **settings):
    Report(directory).record("r", {}, **settings)
    return json.loads((directory / "figures/r_record.json").read_text())["source"]


def test_record_hashes_user_module_only(user_module, tmp_path):
    hashes = read_source_hashes(tmp_path, strategies=strategies_from("gsx,user_module:igs"), model=Ridge())
    assert hashes == {"user_module": hashlib.sha256((tmp_path / "user_module.py").read_bytes()).hexdigest()}


def test_record_hash_covers_helper_of_interactive_function(tmp_path):
    hashes = []
    for exponent in (2, 2, 3):
        namespace = {"__name__": "cell"}
        exec(f"def weigh(x): return x ** {exponent}\ndef score(pool): return weigh(pool.distance)", namespace)
        hashes.append(read_source_hashes(tmp_path, strategies={"a": namespace["score"]}))
    assert hashes[0] == hashes[1] != hashes[2]


def test_strategies_from_keeps_baseline_beside_function_named_random():
    def random(pool):
        return pool.distance

    assert list(strategies_from(random).values()) == ["random", random]


def test_model_from_applies_penalty_to_ridge():
    assert model_from("ridge", PaperRidge(3)).penalty == 3
