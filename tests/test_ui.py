"""The printed link, followed in a real browser."""

import re
import shutil
import socket
import urllib.request
from contextlib import contextmanager

import psutil
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from mnist_exp.store.folders import Store
from mnist_exp.store.history import History
from tests.records import rendered
from tests.support import is_alive, program, wait_for

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def browser_page(width=1800):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": 1000})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        yield page
        browser.close()


def follow(link, summary):
    """From the table to the winner, the result, the report and back."""
    winner, finalists = summary["best"]["trial"], summary["finalists"]
    with browser_page() as page:
        page.goto(link)
        for column in ("fresh_seed_mean", "score", "learning_rate", "hidden_sizes"):
            expect(page.get_by_role("columnheader").filter(has_text=column).first).to_be_visible()
        first, second = (page.locator(f'[row-index="{index}"]') for index in (0, 1))
        mean = next(each["mean"] for each in finalists if each["trial"] == winner)
        expect(first.filter(has_text=f"{mean:.6f}"[:4]).first).to_be_visible()
        expect(second.get_by_role("link", name=re.compile(r"^trial \d+: finalist"))).to_be_visible()
        first.get_by_role("link", name=f"trial {winner}: winner").click()
        expect(page.get_by_text(f"Trial {winner} won").first).to_be_visible()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("curves.png").first.click()
        expect(page.locator('img[src^="data:image/png"], img[src^="blob:"]').first).to_be_visible()
        page.get_by_role("tab", name="Overview").click()

        def open_link(name):
            page.goto(page.get_by_role("link", name=name).evaluate("link => link.href"))

        open_link("The result")
        expect(page.get_by_text(f"Winner: trial {winner}").first).to_be_visible()
        expect(page.get_by_text("data.npz").first).to_be_visible()
        table = page.get_by_role("link", name="All trials").evaluate("link => link.href")
        assert table == link
        open_link("The report")
        expect(page.frame_locator("iframe").get_by_text("What to try next")).to_be_visible()


def test_the_report_can_be_read_on_a_phone(digits, tmp_path):
    history = History.load(Store(digits.store).sweep_folder("sweep"))
    names = [f"{n} {'a_very_long_name' * 6}" for n in range(10)]
    data = replace(history.sweep.data, inputs=replace(history.sweep.data.inputs, classes=names))
    history.sweep = replace(history.sweep, data=data)
    with browser_page(390) as page:
        page.set_content(rendered(history))
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        scales = page.eval_on_selector_all(
            ".chart", "all => all.map(c => c.width / c.naturalWidth)"
        )
        assert len(scales) > 5 and min(scales) * 150 / 72 * 10 > 10  # pixels of 10-point text
        cut = "all => all.filter(cell => cell.scrollWidth > cell.clientWidth).length"
        assert page.eval_on_selector_all(".name", cut) == 0
        expect(page.get_by_text(re.compile(r"index \d+")).first).to_be_visible()


@pytest.mark.extra
def test_a_server_tells_the_same_story(digits, project, server):
    shutil.copytree(digits.path, project.path, dirs_exist_ok=True)
    swept = project.run("sweep", "sweep.yaml", "--tracking-uri", server)
    follow(swept.stdout.split()[-1], digits.summary)


def test_the_link_leads_to_the_winner_its_curves_and_the_report(digits, project):
    shutil.copytree(digits.store, project.store)
    process = project.start("ui", "--port", 0)
    follow(wait_for(process.out).strip(), digits.summary)
    family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    project.finish(process, code=130)
    wait_for(lambda: not any(map(is_alive, family)))


def test_a_busy_port_an_empty_store_and_a_kill(project):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "is busy" in project.run("ui", "--port", busy.getsockname()[1], code=2).stderr
    process = project.start("ui", "--port", 0)
    with urllib.request.urlopen(wait_for(process.out).strip()) as reply:
        assert b"MLflow" in reply.read()
    assert "No sweep" in process.err()
    family = psutil.Process(process.pid).children(recursive=True)
    listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
    assert set(listening) == {"127.0.0.1"}
    process.kill()
    wait_for(lambda: not any(map(is_alive, family)))
