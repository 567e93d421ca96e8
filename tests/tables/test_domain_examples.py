"""Synthetic sheets from twenty domains, in the formats of their instruments and office software."""
# ruff: noqa: E501

import datetime

import openpyxl
import pytest

from fewfit.campaign import Campaign

ROW_COUNT, MEASURED_COUNT = 24, 9


def make_csv(header, make_row, target, footer="", end="\n"):
    """`make_row(i)` returns a line with a {} placeholder for `target(i)`."""
    body = [make_row(i).format(target(i) if i < MEASURED_COUNT else "") for i in range(ROW_COUNT)]
    return end.join([header, *body, footer])


def make_workbook_writer(header, make_row, footer=(), merged=(), formats=None):
    def write(path):
        book = openpyxl.Workbook()
        for cells in [*header, *map(make_row, range(ROW_COUNT)), *footer]:
            book.active.append(cells)
        for cells in merged:
            book.active.merge_cells(cells)
        for letter, code in (formats or {}).items():
            for cell in book.active[letter][len(header) :]:
                cell.number_format = code
        book.save(path)

    return write


def mask_unmeasured(i, value):
    return value if i < MEASURED_COUNT else None


# File content, target column, id column, type of each feature, and the second row's target value.
SHEETS = {
    "ecology": (
        make_csv(
            '"","quadrat","site","grazed","elev_m","soil.pH","visit","richness"',
            lambda i: f'"{i + 1}","Q{i + 1:02}","{["Fen", "Heath", "Wood"][i % 3]}",{["TRUE", "FALSE"][i % 2]},{120 + 17 * i},{"NA" if i == 4 else 4 + i % 7 / 2},2026-06-{1 + i % 9:02},' + ("{}" if i < MEASURED_COUNT else "NA"),
            lambda i: 12 + i,
        ),
        "richness", "column 1",
        {"site": "category", "grazed": "category", "elev_m": "number", "soil.pH": "number", "visit": "date"},
        13,
    ),
    "psychology": (
        make_csv(
            "ResponseId,Q1,Q2,cond,rt\nResponse ID,How old are you?,\"I slept well, on the whole\",Condition,Reaction time",
            lambda i: f"R_{i * 7919:06x}k,{19 + i * 5 % 31},{['Agree', 'Neutral', 'Disagree', 'Strongly agree'][i % 4]},{['control', 'primed'][i % 2]},{{}}",
            lambda i: 412 + 9 * i,
        ),
        "rt", "ResponseId", {"Q1": "number", "Q2": "category", "cond": "category"}, 421,
    ),
    "3D printing": (
        make_workbook_writer(
            [["Tensile bars, March"], [], ["Print #", "Filament", "Nozzle", "Infill", "Layer", "Print time", "UTS (MPa)", "Comments"]],
            lambda i: [i + 1, ["PLA", "PETG", "PLA+"][i // 8] if i % 8 == 0 else None, f"{200 + i % 4 * 10}°C", [0.2, 0.5, 1][i % 3], f"0.{1 + i % 2}mm", datetime.timedelta(minutes=40 + 7 * i), mask_unmeasured(i, 31.5 + i), {2: "warped", 5: "stringing"}.get(i)],
            merged=["A1:H1", "B4:B11", "B12:B19", "B20:B27"],
            formats={"D": "0%"},
        ),
        "UTS (MPa)", "Print #",
        {"Filament": "category", "Nozzle": "number", "Infill": "number", "Layer": "number", "Print time": "number"},
        32.5,
    ),
    "databases": (
        make_csv(
            "| run | shared_buffers | workers | fsync | version | p99 |\n|---|---|---|---|---|---|",
            lambda i: f"| r{i} | {['128MB', '512MB', '2GB', '8GB'][i % 4]} | {2 ** (i % 5)} | {['on', 'off'][i % 2]} | {['15.4.1', '16.2.0', '17.0.3'][i % 3]} | {{}} |",
            lambda i: f"{40 - i} ms",
        ),
        "p99", "run", {"shared_buffers": "category", "workers": "number", "fsync": "category", "version": "category"}, 39,
    ),
    "geology": (
        make_csv(
            "# Project: Nordfeld\n# Datum: ETRS89; Zone 32\nProbe;Teufe von;Teufe bis;Gestein;Rechtswert;Au (g/t)",
            lambda i: f"BK{1 + i // 8}/{1 + i % 8};{i % 8 * 2},0;{i % 8 * 2 + 1},5;{['Gneis', 'Quarzit', 'Löss'][i % 3]};3.512.{100 + i // 8 * 150};{{}}",
            lambda i: ["<0,01", "1,25", "0,4"][i % 3],
            end="\r\n",
        ),
        "Au (g/t)", "Probe", {"Teufe von": "number", "Teufe bis": "number", "Gestein": "category", "Rechtswert": "number"}, 1.25,
    ),
    "animal nutrition": (
        make_workbook_writer(
            [["Pen", "Diet", None, None, "Sex", "Daily gain"], [None, "Protein", "Lysine", "Enzyme", None, None], [None, "%", "g/kg", "+/-", None, "g/d"]],
            lambda i: [i + 1, 16 + i % 3 * 2, 8 + i % 4, "+-"[i % 2], "MF"[i // 12], mask_unmeasured(i, 810 + 6 * i)],
            footer=[[], ["SEM", None, None, None, None, 11.2], ["P-value", None, None, None, None, "<0.001"]],
            merged=["B1:D1", "A1:A3", "E1:E3", "F1:F2"],
        ),
        "Daily gain", "Pen", {"Protein": "number", "Lysine": "number", "Enzyme": "category", "Sex": "category"}, 816,
    ),
    "property": (
        make_csv(
            "Ref,Postcode,Beds,Floor area,Asking price,Listed,Days to sell",
            lambda i: f"{88410 + 37 * i},{['LS6', 'LS8', 'LS17'][i % 3]},{['Studio', 1, 2, 3][i % 4]},{38 + 4 * i} m²,\"£{150_000 + 12_500 * i:,}\",{['Jan', 'Feb', 'Mar'][i % 3]}-26,{{}}",
            lambda i: 30 + i,
        ),
        "Days to sell", "Ref",
        {"Postcode": "category", "Beds": "category", "Floor area": "number", "Asking price": "number", "Listed": "category"},
        31,
    ),
    "astronomy": (
        make_csv(
            "Target\tRA\tDec\tFilter\tExp (s)\tAirmass\tS/N",
            lambda i: f"HD {10700 + 313 * i}\t{i % 24:02}:{i * 7 % 60:02}:{i * 11 % 60:02}.5\t{'+-'[i % 2]}{10 + i:02}:{i * 13 % 60:02}:00\t{'BVRr'[i % 4]}\t{30 * (1 + i % 5)}\t1.{i * 37 % 900:03}\t{{}}",
            lambda i: 55 + i,
        ),
        "S/N", "Target", {"RA": "number", "Dec": "number", "Filter": "category", "Exp (s)": "number", "Airmass": "number"}, 56,
    ),
    "coffee": (
        make_csv(
            "Timestamp,Bean,Grind,Ratio,Water °F,Brew time,Score /10,Tasting notes",
            lambda i: f"3/{1 + i}/2026 7:{10 + i}:05,{['Kenya AA', 'kenya AA', 'Huila'][i % 3]},{12 + i % 5},1:{15 + i % 3},{195 + i % 4 * 3},{2 + i % 2}:{['00', '30', '45'][i % 3]},{{}},{['sour', 'bit flat', 'lovely', 'muddy'][i] if i < 4 else ''}",
            lambda i: 6 + i % 4 / 2,
        ),
        "Score /10", None,
        {"Timestamp": "date", "Bean": "category", "Grind": "number", "Ratio": "number", "Water °F": "number", "Brew time": "number"},
        6.5,
    ),
    "machining": (
        make_workbook_writer(
            [["StdOrder", "RunOrder", "PtType", "Blocks", "Speed\n(m/min)", "Feed\n(mm/rev)", "Tool Ø", "Coolant", "Ra\n(µm)"]],
            lambda i: [i * 7 % ROW_COUNT + 1, i + 1, 1, 1, 100 + i % 3 * 50, [0.05, 0.1][i % 2], ['1/4"', '3/8"', '1/2"', '1"'][i % 4], ["Dry", "MQL", "Flood"][i // 8], mask_unmeasured(i, round(0.8 + i / 10, 1))],
        ),
        "Ra (µm)", "StdOrder", {"Speed (m/min)": "number", "Feed (mm/rev)": "number", "Tool Ø": "category", "Coolant": "category"}, 0.9,
    ),
    "agronomy": (
        make_csv(
            "Trial 2026,,,,,\nPlot,Block,Variety,N rate,Sown,Grain\n,,,kg/ha,,t/ha",
            lambda i: f"{101 + i % 8 + 100 * (i // 8)},{'I' * (1 + i // 8)},{['Maris', 'Skyfall'][i % 2]},{i % 4 * 60},{13 + i % 3}/03/2026,{{}}",
            lambda i: f"{6 + i / 10}",
            "Site mean,,,,,6.4\nLSD (5%),,,,,0.3\n",
        ),
        "Grain",
        "Plot",
        {"Block": "category", "Variety": "category", "N rate": "number", "Sown": "date"},
        6.1,
    ),
    "machine learning": (
        make_csv(
            ",lr,layers,pooling,max_depth,dropout,loss",
            lambda i: f"{i},1e-0{2 + i % 3},{1 + i % 4},{['max', 'mean', 'sum'][i % 3]},{['None', 5, 9, 12][i % 4]},{i % 2 == 0},{{}}",
            lambda i: f"0.{i}1",
        ),
        "loss",
        "column 1",
        {
            "lr": "number",
            "layers": "number",
            "pooling": "category",
            "max_depth": "number",
            "dropout": "category",
        },
        0.11,
    ),
    "microbiology": (
        make_csv(
            "Well\tStrain\tAntibiotic\tIncubation\tMIC",
            lambda i: f"{'ABC'[i // 8]}{1 + i % 8}\t{['WT', 'ΔrecA'][i % 2]}\t{['none', 'Amp', 'Kan'][i % 3]}\t{16 + i % 4}:30\t{{}}",
            lambda i: ["≤0.25", "4", ">64"][i % 3],
        ),
        "MIC",
        "Well",
        {"Strain": "category", "Antibiotic": "category", "Incubation": "number"},
        4,
    ),
    "welding": (
        make_csv(
            "Lfd. Nr.;Stahl;Strom [A];Spalt;Zugfestigkeit",
            lambda i: f"{i + 1};{['S235', 'S355', '316L'][i % 3]};{120 + 5 * (i % 7)};0,{1 + i % 4} mm;{{}}",
            lambda i: f"1.0{i}2,5",
            "Mittelwert;;;;1.042,5\n",
        ),
        "Zugfestigkeit",
        "Lfd. Nr.",
        {"Stahl": "category", "Strom [A]": "number", "Spalt": "number"},
        1012.5,
    ),
    "marketing": (
        make_csv(
            "Campaign,Region,Budget,Discount,Conversion",
            lambda i: f'Spring offer {"abcdefghijklmnopqrstuvwx"[i]},{["NA", "EU", "APAC"][i % 3]},"${1 + i % 5},500",{5 * (i % 4)}%,{{}}',
            lambda i: f"{i}.5%",
            'Grand Total,,"$82,000",,4.5%\n',
        ),
        "Conversion",
        "Campaign",
        {"Region": "category", "Budget": "number", "Discount": "number"},
        0.015,
    ),
    "baking": (
        make_csv(
            "Essai;Farine;Levure (g);Four;Commentaire;Volume",
            lambda i: f"{i + 1};T{[45, 55, 65][i % 3]};{['-', '2,5', '5'][i // 2 % 3]};{200 + 10 * (i % 4)} °C;{['brûlé', 'plat', *[''] * 22][i]};{{}}",
            lambda i: f"1 2{i}0",
        ),
        "Volume",
        "Essai",
        {"Farine": "category", "Levure (g)": "number", "Four": "number"},
        1210,
    ),
    "fluid dynamics": (
        make_csv(
            "# solver 4.2, exported 2026-02-01\nalpha,Mach number,Reynolds number,profile,Cd",
            lambda i: f"{i - 4},0.{1 + i % 5},{1 + i % 3}.0E+06,NACA {['0012', '2412'][i % 2]},{{}}",
            lambda i: f"0.01{i}",
        ),
        "Cd",
        None,
        {"alpha": "number", "Mach number": "number", "Reynolds number": "number", "profile": "category"},
        0.011,
    ),
    "sport": (
        make_csv(
            "Athlete,Sex,Age,Shoe,5 km time",
            lambda i: f"{['Max', 'Min', 'Ana', 'Ben'][i % 4]}{' ' + 'ABCDEF'[i // 4] if i > 3 else ''},{'FM'[i % 2]},{20 + i},{['road', 'Road', 'spike'][i % 3]},{{}}",
            lambda i: f"{18 + i}:30",
        ),
        "5 km time",
        "Athlete",
        {"Sex": "category", "Age": "number", "Shoe": "category"},
        19.5,
    ),
    "electronics": (
        make_csv(
            "S/N,R1,Supply,Rev,Gain (dB)",
            lambda i: f"{20260001 + i},{['470', '1k', '4k7', '10k'][i % 4]},{['3.3V', '5V', '12V'][i % 3]},{'AB'[i % 2]},{{}}",
            lambda i: f"−{i}.5",
        ),
        "Gain (dB)",
        "S/N",
        {"R1": "category", "Supply": "number", "Rev": "category"},
        -1.5,
    ),
    "civil engineering": (
        make_csv(
            "试件编号,水灰比,龄期,钢筋,强度",
            lambda i: f"C30-{i + 1:02},0.{40 + 5 * (i % 3)},{[7, 28][i % 2]}天,#{3 + i % 4},{{}}",
            lambda i: 30 + i,
            "平均值,0.45,,,34\n",
        ),
        "强度",
        "试件编号",
        {"水灰比": "number", "龄期": "number", "钢筋": "category"},
        31,
    ),
}  # fmt: skip


@pytest.mark.parametrize("domain", SHEETS)
def test_campaign_infers_column_roles(domain, tmp_path):
    content, target, id_column, kinds, second_value = SHEETS[domain]
    if callable(content):
        content(path := tmp_path / "t.xlsx")
    else:
        (path := tmp_path / "t.csv").write_bytes(content.encode())
    campaign = Campaign(path, target)
    assert len(campaign.ids) == ROW_COUNT
    assert len(campaign.entries) == MEASURED_COUNT
    assert campaign.entries["value"][1] == second_value
    assert {
        name: description.split()[0].strip(",")
        for name, description in campaign.features.descriptions.items()
    } == kinds
    assert campaign.sheet.id_column == id_column
