"""The report, opened from a file in Chromium."""

import os

import pytest

from fewfit.campaign import Campaign
from jupyterlab_server_helpers import CHROMIUM, OFFLINE_FLAGS
from sheets import make_reactions, save_sheet

pytestmark = pytest.mark.browser
ALL_CHARTS_RENDERED = (
    "[...document.querySelectorAll('.fewfit-view')].every(view => view.querySelector('.role-mark path'))"
)


def test_report_renders_all_charts_offline_at_phone_width(tmp_path):
    from playwright.sync_api import sync_playwright

    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH or in FEWFIT_CHROMIUM")
    markup = "<img src=x> 'a\\b\" ${x}"
    sheet = make_reactions().replace({"oil": markup}).rename(columns={"waste": markup})
    sheet.loc[(sheet["temp"] > 85) & (sheet.index < 60), ["yield", markup]] = "failed"
    campaign = Campaign(save_sheet(tmp_path, sheet), goal={"yield": "max", markup: "min"})
    campaign.record("R100", 40, "yield")
    campaign.report(path := tmp_path / "r.html")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)
        page = browser.new_page(viewport={"width": 390, "height": 800}, color_scheme="dark", offline=True)
        errors, requests = [], []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        page.wait_for_function(ALL_CHARTS_RENDERED)
        assert errors == []
        assert requests == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert markup in page.locator("#best svg text").all_text_contents()
        for section in ("factors", "accuracy", "problems", "history"):
            assert page.locator(f"#{section} figure").count()
