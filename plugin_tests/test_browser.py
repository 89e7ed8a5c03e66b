"""The demo, on a real server, as someone on call sees it in a browser."""

import os
import re
import shutil

import mlflow
import pytest

from plugin_tests import servers, support

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def demo(store, tmp_path_factory):
    with (
        servers.tracking_server(tmp_path_factory.mktemp("server")) as address,
        servers.using(address, "autoeval-demo"),
    ):
        yield support.finish(support.start("-m", "mlflow_autoeval", "demo"))


def test_the_demo_tracks_the_truth_and_raises_an_alert(demo):
    rows = re.findall(r"^[a-z]+ +([\d.]+)% .* ([\d.]+)%$", demo, re.MULTILINE)
    assert len(rows) == 5 and all(
        abs(float(estimate) - float(truth)) < 10 for estimate, truth in rows
    )
    days = [line for line in demo.splitlines() if re.match(r"\d{4}-", line)]
    assert len(days) == 10 and "ALERT" in days[-1] and "ALERT" not in days[0]


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not installed")
def test_the_ui_shows_the_metrics_the_report_and_the_regressor(demo):
    from playwright.sync_api import expect, sync_playwright

    batch, timeline = (
        re.search(f"{name}: +(http[^?]*)", demo)[1] for name in ("blurred batch", "timeline")
    )
    run = mlflow.get_run(batch.split("/")[-1])
    report = re.search("`(autoeval/.*html)`", run.data.tags["mlflow.note.content"])[1]
    regressor = run.data.tags["autoeval.regressor_uri"].split("/")[-1]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET).new_page()
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.goto(batch)
        expect(page.get_by_text("dal/estimated_accuracy").first).to_be_visible()
        expect(page.get_by_role("heading", name="Accuracy has dropped")).to_be_visible()
        page.goto(f"{batch}/artifacts/{report}")
        expect(
            page.frame_locator("iframe").get_by_text("Rows most likely to be wrong")
        ).to_be_visible()
        page.goto(f"{batch.partition('/runs/')[0]}/models/{regressor}")
        expect(page.get_by_text("dal/heldout_rmse").first).to_be_visible()
        page.goto(timeline)
        expect(page.get_by_role("heading", name="Alert since")).to_be_visible()
