"""The printed link, followed in a real browser."""

import re
import shutil
import socket
import urllib.request

import psutil
from playwright.sync_api import expect, sync_playwright

from tests.support import is_alive, program, wait_for

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def test_the_link_leads_to_the_best_trial_its_curves_and_the_report(digits, project):
    shutil.copytree(digits.store, project.store)
    process = project.start("ui", "--port", 0)
    link = wait_for(process.out).strip()
    leader, summary = digits.summary["leaders"][0], digits.summary
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1800, "height": 1000})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.goto(link)
        for column in ("score", "learning_rate", "hidden_sizes"):
            expect(page.get_by_role("columnheader").filter(has_text=column).first).to_be_visible()
        first_row = page.locator('[row-index="0"]')
        expect(first_row.filter(has_text=f"{leader['score']:.3g}"[:4]).first).to_be_visible()
        first_row.get_by_role("link", name=re.compile(r"^trial \d+:")).click()
        expect(page.get_by_text(str(leader["score"])).first).to_be_visible()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("curves.png").first.click()
        expect(page.locator('img[src^="data:image/png"], img[src^="blob:"]').first).to_be_visible()

        page.goto(f"{link.partition('?')[0]}/{summary['parent_run_id']}")
        expect(page.get_by_text(f"Winner: trial {summary['best']['trial']}").first).to_be_visible()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html", exact=True).first.click()
        expect(page.frame_locator("iframe").get_by_text("What to try next")).to_be_visible()
        browser.close()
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
