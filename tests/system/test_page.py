"""The HTML flame graph, in Chromium."""

import colorsys
import os
import re
import time

import pytest
from browser import start_browser
from selenium.webdriver import ActionChains, Keys

ROW_HEIGHT = 19


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, path):
        self.browser.get(path.as_uri())
        return self

    def element(self, name):
        return self.browser.find_element("id", name)

    def text(self, name):
        return self.element(name).get_attribute("textContent")

    def press(self, *keys):
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def selected(self):
        return self.text("detail-name")

    def share(self, name):
        return float(re.search(r"([\d.]+)%", self.text(name))[1])

    def find(self, name):
        """Zooms into the widest frame of that name."""
        self.press("0/", name, Keys.ENTER, Keys.ENTER, "/", Keys.ESCAPE)
        assert name in self.selected()

    def colour(self, across, depth):
        """Hue in degrees, lightness and saturation of the canvas, above the text of a row."""
        script = "const [c, x, y] = arguments; return [...c.getContext('2d').getImageData(c.width * x, y, 1, 1).data]"
        *rgb, _ = self.browser.execute_script(script, self.element("canvas"), across, depth * ROW_HEIGHT + 3)
        hue, lightness, saturation = colorsys.rgb_to_hls(*(part / 255 for part in rgb))
        return hue * 360, lightness, saturation

    def rows(self):
        script = "return [...arguments[0].rows].map(row => [...row.cells].map(cell => cell.textContent))"
        return self.browser.execute_script(script, self.element("rows"))

    def sort_by(self, title):
        self.browser.find_element("xpath", f"//th/button[.='{title}']").click()


@pytest.fixture(scope="module")
def browser():
    with start_browser() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    yield Page(browser)
    # Reading the canvas, as the tests do, brings a hint about speed.
    assert [entry for entry in browser.get_log("browser") if "getImageData" not in entry["message"]] == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.fixture
def dump(profd, scratch, page):
    def dump_and_open():
        profd.ask("dump", "-o", scratch / "profile.html")
        return page.open(scratch / "profile.html")

    return dump_and_open


def test_the_graph_zooms_searches_inverts_and_sorts(cgroup, profd, chain, dump):
    cgroup.run(chain("alpha"), 300, chain("beta"), 100)
    page, profile = dump(), profd.profile()
    assert f"by {profd.samples():,} samples of cpu-clock" in page.text("headline")

    page.press("/", "BETA_")
    assert page.share("matched") == pytest.approx(100 * profile.share("beta_"), abs=0.06)
    assert page.colour(0.85, 6)[0] == pytest.approx(295, abs=3) != page.colour(0.3, 6)[0]
    page.press(Keys.ESCAPE, "/", "/^(alpha|beta)_/")
    assert page.share("matched") == pytest.approx(100 * profile.share(";(alpha|beta)_"), abs=0.06)
    page.press(Keys.ESCAPE, Keys.DOWN, Keys.RIGHT)
    assert page.selected() == "beta"

    def click(across, depth):
        canvas = page.element("canvas").rect
        actions = ActionChains(page.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(
            canvas["width"] * across, canvas["y"] + depth * ROW_HEIGHT + 9
        )
        actions.click().perform()
        return page.selected()

    assert click(0.85, 6) == "beta_outer" and click(0.3, 7) == "beta_inner"
    assert page.share("detail-figures") == pytest.approx(100 * profile.share("beta_inner"), abs=0.06)
    page.press("0")
    assert click(0.3, 7) == "alpha_inner"

    page.press("2", Keys.DOWN)
    assert page.selected() == "alpha_inner"
    page.press(Keys.DOWN)
    assert page.selected() == "alpha_outer"

    page.press("3")
    assert [row[3] for row in page.rows()[:2]] == ["alpha_inner", "beta_inner"]
    page.sort_by("Total")
    assert float(page.rows()[0][1].rstrip("%")) > 70 > float(page.rows()[-1][1].strip("<%"))
    page.sort_by("Function")
    names = [row[3].removesuffix(" (inlined)") for row in page.rows()]
    assert names == sorted(names) and "main" in names


def test_kinds_of_code_have_their_own_colours_in_both_themes(cgroup, build, rounds, dump):
    cgroup.run(build("inlined.c", "inlined", "-g"), 100)
    cgroup.run("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=2000", "status=none")
    jit = rounds()
    jit.announce("{:x} 10 a stub\n")
    jit.run()
    kinds = {"native": "even_outer", "inlined": "between", "jit": "a stub", "kernel": "vfs_read"}
    page, hues = dump(), {}
    for kind, name in kinds.items():
        page.find(name)
        page.press("f")
        hues[kind], light, _ = page.colour(0.9, 0)
        page.press("t")
        assert page.colour(0.9, 0)[1] < 0.45 < light
        assert (
            page.browser.execute_script("return getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 28)"
        )
        page.press("t")
    assert hues == pytest.approx({"native": 30, "inlined": 56, "jit": 135, "kernel": 208}, abs=8)


def test_names_stay_text(cgroup, renamed, dump):
    outer, inner = "</script><img src=x onerror=document.title=1>", "<!--<script>\"'&amp;\u2028`${a}`"
    cgroup.run(renamed("<b>x", outer, inner), 100)
    page = dump()
    page.find("onerror")
    assert page.selected() == outer
    page.press("3")
    assert page.rows()[0][3].startswith("<!--<script>\"'&amp;") and page.rows()[0][4] == "<b>x"
    assert page.browser.title.startswith("profd") and page.browser.find_elements("css selector", "img, b") == []


def test_a_diff_colours_growth_and_shrinkage(cgroup, profd, chain, scratch, page):
    periods = []
    for alpha_ms, beta_ms in (60, 300), (300, 60):
        time.sleep(1 - time.time() % 1)
        begin = int(time.time())
        cgroup.run(chain("alpha"), alpha_ms, chain("beta"), beta_ms)
        periods.append(f"@{begin}..@{int(time.time()) + 1}")
    profd.ask("diff", "--before", periods[0], "--after", periods[1], "-o", scratch / "diff.html")
    page.open(scratch / "diff.html")
    assert page.colour(0.3, 7)[0] == pytest.approx(4, abs=3) and page.colour(0.7, 7)[0] == pytest.approx(214, abs=3)
    page.press("3")
    changes = {row[4]: row[0][0] for row in page.rows()[:2]}
    assert changes == {"alpha_inner": "+", "beta_inner": "−"}


def test_a_diff_gives_a_range_for_a_change_that_widening_may_have_made(cgroup, profd, chain, scratch, page):
    program = chain("alpha")
    time.sleep(2 - time.time() % 1)
    second = int(time.time())
    burst = cgroup.start(program, 60000)
    time.sleep(0.5)
    burst.kill()
    time.sleep(1 - time.time() % 1)
    periods = "--before", f"@{second - 1}..@{second}", "--after", f"@{second}.5..@{second + 1}"
    profd.ask("diff", *periods, "-o", scratch / "diff.html")
    in_text = re.search(r"\n *(\S+) .* alpha_inner ", profd.ask("diff", *periods).stdout)[1]
    page.open(scratch / "diff.html").press("3")
    assert "undecided" in page.text("headline") and "×" not in page.text("headline")
    assert "whole steps: --before " in page.text("notes") and "undecided" in page.text("legend")
    assert page.rows()[0][0] == in_text and in_text.startswith("+0.000..+")


def test_the_page_tells_its_subject_and_folds_long_templates(cgroup, profd, renamed, scratch, page):
    cgroup.run(renamed("app", "outer", f"std::tree<{'std::pair<long, char>, ' * 9}int>::find<int>"), 100)
    profd.ask("dump", "--comm", "app", "--user", 0, "-o", scratch / "app.html")
    page.open(scratch / "app.html").press("3")
    assert page.text("headline").startswith(f"Name app, user 0 on {os.uname().nodename}: ")
    assert page.rows()[0][3] == "std::tree<…>::find<…>" and "std::pair" in page.selected()
