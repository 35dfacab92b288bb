"""The HTML page, in Chromium and once in Firefox."""

import collections
import colorsys
import json
import os
import re
import time

import pytest
from browser import start_browser, start_firefox
from rig import PROFCTL, TOP, run, wait_until
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from stand_in import sample, serving, tables

ROW_HEIGHT = 19

SHOP = """\
shop;main;serve;parse;alloc 300
shop;main;serve;render;alloc 100
shop;main;serve;render 200
shop;main;serve 50
shop;main;collect;alloc 150
shop;main;collect;sweep 200
"""


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, path, fragment=""):
        return self.visit(path.as_uri() + fragment)

    def visit(self, url):
        """As a reader does who has been sent it."""
        self.browser.get("about:blank")
        self.browser.get(url)
        return self

    def url_with(self, part):
        """The address follows small changes after a moment."""
        return wait_until(lambda: part in (url := self.browser.current_url) and url, f"{part} in the URL")

    def back(self):
        self.browser.execute_async_script("addEventListener('popstate', () => arguments[0]()); history.back()")

    def chord(self, modifier, key):
        ActionChains(self.browser, duration=0).key_down(modifier).send_keys(key).key_up(modifier).perform()

    def options(self, facet):
        return [option.get_attribute("value") for option in Select(self.element(facet)).options]

    def choose(self, facet, value):
        Select(self.element(facet)).select_by_value(value)

    def samples(self):
        return int(re.search(r"by ([\d,]+) sample", self.text("headline"))[1].replace(",", ""))

    def listed(self, name):
        """The rows of a list in the details."""
        script = "return [...arguments[0].children].map(row => [...row.children].map(cell => cell.textContent))"
        return self.browser.execute_script(script, self.element(name))

    def column(self, title):
        """{function: cell}, in the table's order."""
        titles = self.browser.execute_script("return [...document.querySelectorAll('th')].map(th => th.textContent)")
        return {row[-2]: row[titles.index(title)] for row in self.rows()}

    def match_width(self):
        """How many pixels of the canvas's best row have the colour of a match."""
        script = """
            const canvas = arguments[0], widths = [];
            for (let y = 3; y < canvas.height; y += arguments[1]) {
                const row = canvas.getContext('2d').getImageData(0, y, canvas.width, 1).data;
                widths.push(row.filter((red, i) => i % 4 == 0 && Math.min(red, row[i + 2]) > row[i + 1] + 60).length);
            }
            return Math.max(...widths)"""
        return self.browser.execute_script(script, self.element("canvas"), ROW_HEIGHT)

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


@pytest.fixture
def write_page(scratch):
    """write_page(folded lines...) is the page of one file, or of the change between two."""

    def write(*texts):
        files = [scratch / f"{name}.folded" for name in ("first", "second")[: len(texts)]]
        for path, text in zip(files, texts):
            path.write_text(text)
        run(PROFCTL, "dump" if len(files) == 1 else "diff", *files, "-o", scratch / "folded.html")
        return scratch / "folded.html"

    return write


@pytest.fixture
def narrow(browser):
    metrics = {"width": 480, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    yield
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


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

    page.press("02", Keys.DOWN)
    assert page.selected() == "alpha_inner"
    page.press(Keys.DOWN)
    assert page.selected() == "alpha_outer"

    page.press("3")
    assert [row[-2] for row in page.rows()[:2]] == ["alpha_inner", "beta_inner"]
    page.sort_by("Total")
    assert float(page.rows()[0][1].rstrip("%")) > 70 > float(page.rows()[-1][1].strip("<%"))
    page.sort_by("Function")
    names = [row[-2].removesuffix(" (inlined)") for row in page.rows()]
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
    assert page.rows()[0][-2].startswith("<!--<script>\"'&amp;") and page.rows()[0][-1] == "<b>x"
    page.press("d/", outer, Keys.ENTER)
    page.visit(page.url_with("onerror"))
    assert page.element("search").get_attribute("value") == outer and "<" not in page.browser.current_url
    assert list(page.column("Self")) == [outer]
    assert page.browser.title.startswith("profd") and page.browser.find_elements("css selector", "img, b") == []


def test_a_diff_colours_growth_and_shrinkage(cgroup, profd, chain, scratch, page):
    periods = []
    for alpha_ms, beta_ms in (60, 300), (300, 60):
        time.sleep(1 - time.time() % 1)
        begin = int(time.time())
        cgroup.run(chain("alpha"), alpha_ms, chain("beta"), beta_ms)
        # The widths follow the rates, so both periods must be as long, however busy the machine is.
        time.sleep(max(begin + 3.1 - time.time(), 0))
        periods.append(f"@{begin}..@{begin + 3}")
    profd.ask("diff", "--before", periods[0], "--after", periods[1], "-o", scratch / "diff.html")
    page.open(scratch / "diff.html")
    assert page.colour(0.3, 7)[0] == pytest.approx(4, abs=3) and page.colour(0.7, 7)[0] == pytest.approx(214, abs=3)
    page.press("3")
    changes = {row[-2]: row[0][0] for row in page.rows()[:2]}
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
    assert page.rows()[0][-2] == "std::tree<…>::find<…>" and "std::pair" in page.selected()
    page.press("/", "std::tree<…>::find<…>")
    assert list(page.column("Self")) == ["std::tree<…>::find<…>"]


def test_processes_of_one_name_have_their_own_boxes_and_can_be_chosen(profd, unit, chain, dump):
    web, batch = unit("web.service"), unit("batch.service")
    first, second = (web.run(chain("alpha"), ms).pid for ms in (200, 100))
    batch.run(chain("beta"), 100)
    page = dump()

    page.press("/", r"/^alpha \[/", Keys.ENTER)
    boxes = {page.text("detail-figures").split(" · ")[-1]}
    page.press("n")
    boxes.add(page.text("detail-figures").split(" · ")[-1])
    assert boxes == {f"pid {first}", f"pid {second}"} and page.text("position") == "2 of 2"
    page.press(Keys.ESCAPE)

    page.choose("unit", "web.service")
    assert page.samples() == profd.samples("--unit", "web.service") < profd.samples()
    assert not any(option.startswith("beta") for option in page.options("process"))
    page.choose("process", f"alpha [{second}]")
    assert page.samples() == profd.samples("--pid", second, "--comm", "alpha")
    assert f"> unit web.service > process alpha [{second}]" in page.text("headline")
    page.choose("unit", "batch.service")
    page.press("3")
    assert "beta_inner" in page.column("Self") and "alpha_inner" not in page.column("Self")


def test_many_processes_of_one_name_share_a_box_until_one_is_chosen(cgroup, chain, dump):
    pids = [cgroup.run(chain("alpha"), 40).pid for _ in range(10)]
    page = dump()
    page.find("alpha")
    assert page.selected() == "alpha" and page.text("detail-figures").endswith("10 processes")
    page.choose("process", f"alpha [{pids[3]}]")
    page.find("alpha")
    assert page.text("detail-figures").endswith(f"pid {pids[3]}")


def test_a_stretch_of_time_is_chosen_by_dragging_or_by_keys(cgroup, profd, chain, scratch, page):
    time.sleep(1 - time.time() % 1)
    begin = int(time.time())
    cgroup.run(chain("alpha"), 200)
    time.sleep(2 - time.time() % 1)
    middle = int(time.time())
    cgroup.run(chain("beta"), 200)
    time.sleep(2 - time.time() % 1)
    end = int(time.time())
    profd.ask("dump", "--since", f"@{begin}", "--until", f"@{end}", "-o", scratch / "time.html")
    page.open(scratch / "time.html").press("3")
    everything, bars = page.samples(), page.browser.find_elements("css selector", "#bars div")
    assert len(bars) == end - begin

    ActionChains(page.browser, duration=0).drag_and_drop(bars[-1], bars[middle - begin]).perform()
    page.url_with("time=")
    assert page.samples() == profd.samples("--since", f"@{middle}", "--until", f"@{end}")
    assert page.text("stretch") == " to ".join(time.strftime("%T", time.localtime(at)) for at in (middle, end))
    seconds, cores = page.column("Seconds"), page.column("Cores")
    assert "alpha_inner" not in seconds
    assert float(cores["beta_inner"]) == pytest.approx(float(seconds["beta_inner"]) / (end - middle), abs=0.001)

    page.press("a", Keys.ESCAPE)
    assert page.samples() == everything
    page.press(Keys.RIGHT)
    for _ in range(middle - begin - 1):
        page.chord(Keys.SHIFT, Keys.RIGHT)
    for _ in "as chosen", "as sent on":
        assert page.samples() == profd.samples("--since", f"@{begin}", "--until", f"@{middle}")
        assert "alpha_inner" in page.column("Self") and "beta_inner" not in page.column("Self")
        page.visit(page.url_with(f"time=0_{middle - begin}"))


def test_it_switches_to_waits_and_chooses_reasons_and_threads(cgroup, start_profd, build, chain, scratch, page):
    profd = start_profd("--wait-frequency", 50, "--wait-budget", "off")
    cgroup.run(chain("alpha"), 100)
    cgroup.start(build("waits.c", "waits", "-pthread"), "every").reached()

    def waits():
        return profd.ask("dump", "--event", "wait", "--format", "folded", check=False).stdout

    for pattern in r";charge;.*\[wait: lock\]", r";refund;.*\[wait: lock\]", r"\[wait: idle\]":
        wait_until(lambda: re.search(pattern, waits()), pattern)
    for event in "cpu-clock", "wait":
        profd.ask("dump", "--event", event, "-o", scratch / f"{event}.html")

    page.open(scratch / "cpu-clock.html").press("3")
    assert "cores busy" in page.text("headline") and "alpha_inner" in page.column("Cores")
    page.browser.find_element("xpath", "//button[.='Waiting']").click()
    assert "threads waiting" in page.text("headline") and "Left out: " in page.text("notes")
    assert "[wait: lock] in charge" in page.column("Threads")
    assert not any(name.startswith(("[wait: idle]", "[wait: sleep]")) for name in page.column("Threads"))
    page.choose("reason", "all")
    assert any(name.startswith("[wait: idle]") for name in page.column("Threads"))
    assert "Left out: " not in page.text("notes")
    page.choose("reason", "lock")
    (thread,) = (option for option in page.options("thread") if option.startswith("lock-refund ["))
    page.choose("thread", thread)
    assert [name for name in page.column("Self") if name.startswith("[wait")] == ["[wait: lock] in refund"]

    page.open(scratch / "wait.html")
    assert "threads waiting" in page.text("headline")
    page.press("w3")
    assert "alpha_inner" in page.column("Cores")


def test_a_recording_has_waits_only_if_it_took_them(cgroup, profd, chain, scratch, page):
    record = PROFCTL, "--socket", profd.socket, "record", "-o", scratch / "run.html"
    command = "--", "sh", "-c", f"{chain('alpha')} 300; sleep 1.2"
    cgroup.run(*record, *command)
    page.open(scratch / "run.html").press("3")
    assert "alpha_inner" in page.column("Cores") and page.element("bars").is_displayed()
    assert not page.element("subjects").is_displayed()

    cgroup.run(*record, "--event", "wall", *command)
    page.open(scratch / "run.html").press("3")
    assert "alpha_inner" in page.column("Self") and any("[wait: child]" in name for name in page.column("Self"))
    page.choose("reason", "running")
    assert "alpha_inner" in page.column("Self") and not any("[wait: " in name for name in page.column("Self"))


def test_the_details_have_a_functions_file_lines_and_seconds(cgroup, profd, chain, dump):
    cgroup.run(chain("alpha", "-g"), 200)
    page, profile = dump(), json.loads(profd.ask("dump", "--format", "json").stdout)
    for name in "main", "spin":
        lines = collections.Counter()
        for stack in profile["stacks"]:
            for frame in (profile["frames"][index] for index in stack["frames"]):
                if frame["function"] == name and frame["line"]:
                    lines[f"{os.path.basename(frame['file'])}:{frame['line']}"] += stack["weight"] / 1e9
        page.press("0/", f"/^{name}$/", Keys.ENTER, "d")
        shown = {place: float(seconds.removesuffix(" s")) for _, seconds, place in page.listed("lines")}
        assert lines and shown == pytest.approx(lines, abs=0.00051)
        assert list(shown.values()) == sorted(shown.values(), reverse=True)
        page.press("d")
    assert os.path.samefile(page.text("function-file"), TOP / "tests/workloads/workload.h")
    assert re.search(r"[\d.]+ cores · [\d.]+ s · ", page.text("function-figures"))


def test_the_details_have_callers_and_callees_together(write_page, page):
    page.open(write_page(SHOP + "shop;main;walk;walk;walk;alloc 1000\n")).press("d/render", Keys.ENTER)
    assert page.listed("callers") == [["15.0%", "300", "serve"]]
    assert page.listed("callees") == [["5.0%", "100", "alloc"]]
    page.element("callees").find_element("tag name", "button").click()
    assert [row[1:] for row in page.listed("callers")] == [
        ["1,000", "walk"],
        ["300", "parse"],
        ["150", "collect"],
        ["100", "render"],
    ]
    page.element("callers").find_element("tag name", "button").click()
    assert sorted(row[1:] for row in page.listed("callers")) == [["1,000", "main"], ["1,000", "walk"]]
    page.back()
    assert page.text("function-name") == "alloc"


def test_the_zoom_holds_in_every_view_and_in_the_url_and_back_undoes_it(write_page, page):
    page.open(write_page(SHOP)).find("serve")
    page.press("3")
    assert page.column("Count") == {"alloc": "400", "render": "200", "serve": "50", "main": "0", "parse": "0"}
    page.press("2", Keys.DOWN)
    assert (page.selected(), page.share("detail-figures")) == ("alloc", 40)
    page.press(Keys.ENTER, "1")
    assert (page.selected(), page.share("detail-figures")) == ("serve", 40)
    page.press("3")
    page.sort_by("Function")
    url, totals = page.browser.current_url, page.column("Total")
    assert totals == {"alloc": "40.0%", "main": "40.0%", "parse": "30.0%", "render": "10.0%", "serve": "40.0%"}

    for _ in "the order", "the table", "the graph", "the second zoom", "the inverted graph":
        page.back()
    assert page.element("functions").is_displayed() and page.column("Total")["serve"] == "65.0%"
    page.press("0")
    assert page.column("Total")["main"] == "100.0%"
    assert list(page.visit(url).column("Total").items()) == sorted(totals.items())


def test_merged_calls_hold_in_every_view(write_page, page):
    page.open(write_page(SHOP)).find("alloc")
    page.press("f2", Keys.DOWN, Keys.RIGHT)
    assert (page.selected(), page.share("detail-figures")) == ("render", 10)
    page.press(Keys.ENTER, "3")
    assert page.column("Total") == dict.fromkeys(["alloc", "render", "serve", "main"], "10.0%")


@pytest.mark.parametrize(
    "fragment",
    [
        "%",
        "view=constructor&event=__proto__&sort=%ff&widths=x&time=a_b&reason=%00",
        "merge=99999999999&zoom=-1.NaN.1e3..&callers=0.0&at=-4&details=1",
        "view=table&time=9_1&at=1.5&search=/(/&__proto__=1",
        "view=inverted&merge=3&zoom=2.2.2&callers=5.4.3.2&at=1&details=1",
    ],
)
def test_a_malformed_address_does_no_harm(write_page, page, fragment):
    page.open(write_page(SHOP), f"#{fragment}").press(Keys.ESCAPE, "03")
    assert page.samples() == 1000 and page.column("Count")["alloc"] == "550"


def test_a_choice_that_the_page_lacks_is_named_and_can_be_undone(write_page, page):
    page.open(write_page(SHOP), "#unit=<b>x&details=1").press("23", Keys.DOWN, Keys.ENTER, "n")
    assert "> unit <b>x" in page.text("headline") and "no samples" in page.text("notes")
    page.choose("unit", "")
    assert page.samples() == 1000 and page.browser.find_elements("css selector", "b") == []


def test_the_longest_name_is_read_and_copied_by_keyboard(write_page, page, narrow):
    name = f"std::tree<{'std::pair<long,char>,' * 40}int>::find"
    page.open(write_page(f"app;main;{name} 5\n")).press(Keys.DOWN * 3, "d")
    shown = page.element("function-name")
    assert shown.text == name and shown.get_property("scrollWidth") <= shown.get_property("clientWidth") < 480
    wait_until(lambda: page.press(Keys.TAB) or page.browser.switch_to.active_element == shown, "the name's turn")
    page.press(Keys.END)
    wait_until(lambda: page.element("details").get_property("scrollTop") > 0, "the name to scroll")
    page.press("c")
    wait_until(lambda: "Copied" in page.text("toast") or page.press("c"), "the copy")
    page.press("/")
    page.chord(Keys.CONTROL, "v")
    assert page.element("search").get_attribute("value") == name


@pytest.mark.parametrize("texts", [[SHOP], [SHOP, SHOP.replace("300", "900")]], ids=["dump", "diff"])
def test_the_tables_can_be_read_at_480_px(write_page, page, narrow, texts):
    page.open(write_page(*(text.replace("parse", "parse_" * 11) for text in texts))).press("3")
    script = "return [...document.querySelectorAll(arguments[0])].map(e => [e.className, e.clientWidth, e.scrollWidth])"
    cells = page.browser.execute_script(script, "td, th button")
    assert min(width for style, width, _ in cells if style == "name") > 300
    assert [cell for cell in cells if cell[2] > cell[1]] == []
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 480


def test_every_match_is_stepped_through_however_thin(write_page, page):
    thin = "".join(f"app;main;branch{n};needle{n} {n}\n" for n in range(1, 8))
    page.open(write_page(f"app;main;haystack 10000000\n{thin}"))
    for view in "1", "2":
        page.press("0", view, "/", "needle")
        assert page.text("position") == "7 matches" and page.match_width() == 0
        page.press(Keys.ENTER)
        for n in range(1, 8):
            assert (page.text("position"), page.selected()) == (f"{n} of 7", f"needle{8 - n}")
            assert page.match_width() > 15
            page.press("n")
        page.press("N")
        assert page.text("position") == "7 of 7"
        page.press(Keys.ESCAPE)
    page.press("03/needle", Keys.ENTER, "n")
    assert (page.text("position"), page.selected()) == ("2 of 7", "needle6")


def test_matches_beyond_the_first_thousand_are_reached(write_page, page):
    page.open(write_page("".join(f"app;needle{n} {n}\n" for n in range(1, 1003)))).press("/needle", Keys.ENTER, "N")
    assert page.text("position") == "1,000 of 1,000+"
    page.press("nn")
    assert (page.text("position"), page.selected()) == ("1,002 of 1,002", "needle1")


def test_a_search_takes_flags_shown_names_and_images(cgroup, profd, chain, dump):
    cgroup.run(chain("alpha", "-g"), 100)
    page = dump()
    page.press("3")

    def found(query):
        page.press(Keys.ESCAPE, "/", query)
        return set(page.column("Self"))

    assert found("/^ALPHA_.*ER$/i") == {"alpha_inner", "alpha_outer"}
    assert found("spin (inlined)") == {"spin (inlined)"}
    assert found("alp…uter") == {"alpha_outer"}
    assert any(name.startswith("__libc_start_main") for name in found("libc.so.6"))
    assert set(page.column("Image").values()) == {"libc.so.6"}
    assert found("alpha [") == set() and page.text("matched") == "No match"
    found("/(/")
    assert page.text("matched") == "Not a regular expression"


def test_a_diffs_table_has_factors_and_marks(write_page, page):
    before = "app;doubled 1000\napp;steady 1000\napp;dropped 500\n"
    page.open(write_page(before, "app;doubled 2000\napp;steady 1010\napp;added 700\napp;rare 1\n")).press("3")
    assert page.column("Factor") == {
        "doubled": "×2.00",
        "added": "new",
        "dropped": "gone",
        "steady": "×1.01 ~",
        "rare": "new ~",
    }
    assert re.match(r"Before: first\.folded .*\nAfter: second\.folded ", page.text("periods"))
    assert "within noise (~)" in page.text("legend")


def test_a_file_without_times_or_pids_offers_none(write_page, page):
    page.open(write_page(SHOP + "cron;main 1000\n"))
    assert page.text("headline").startswith("All processes: 2,000 in all, by ")
    assert not any(page.element(name).is_displayed() for name in ("time", "process", "thread", "unit", "subjects"))
    page.choose("program", "cron")
    assert page.samples() == 1000


def test_programs_with_the_same_deep_stack_each_have_all_of_it(write_page, page):
    stack = ";".join(f"f{n}" for n in range(100))
    page.open(write_page("".join(f"app{n};{stack} 1\n" for n in range(5)))).press("/f99")
    assert page.text("position") == "5 matches" and page.share("matched") == 100


def test_top_saves_all_or_what_is_open(profd, unit, chain, terminal, scratch, page):
    unit("web.service").run(chain("alpha"), 300)
    unit("batch.service").run(chain("beta"), 50)
    profd.profile()
    terminal.start(profd, "top", "--since", "5m")
    terminal.wait_for("beta_inner")
    terminal.press("w", "all.html", "Enter", expect="Saved all.html")
    terminal.press("1", "Enter", "4", expect=r"web.service: (.*\n){2}.*alpha_inner")
    terminal.press("w", "web.html", "Enter", expect="Saved web.html")
    assert {"web.service", "batch.service"} <= set(page.open(scratch / "all.html").options("unit"))
    assert page.open(scratch / "web.html").text("headline").startswith("web.service on ")
    assert page.samples() == profd.samples("--unit", "web") and "beta_inner" not in (scratch / "web.html").read_text()


def test_the_page_has_no_command_lines(cgroup, profd, chain):
    cgroup.run(chain("alpha"), "100-an-argument")
    assert "an-argument" in profd.ask("dump", "--format", "json").stdout
    assert "an-argument" not in profd.ask("dump", "--format", "html").stdout


def test_it_settles_for_less_if_the_answer_is_too_large(scratch, page):
    too_large, small, requests = sample(b"\1" * 4000) * 300 + tables(inlined=63), sample(b"\1") + tables(), []
    with serving(scratch / "socket", too_large, too_large, small, small, requests=requests) as profctl:
        run(*profctl, "dump", "-o", scratch / "less.html")
    assert [re.search(r"detail=(\w+)", request)[1] for request in requests[:3]] == ["addresses", "threads", "names"]
    assert "brief=1" in requests[2] and "event=wait" in requests[3]
    assert page.open(scratch / "less.html").samples() == 1 and "too large" in page.text("notes")


def test_it_works_in_firefox(write_page, scratch):
    path = write_page(SHOP)
    with start_firefox(scratch / "firefox") as firefox:

        def text(name):
            return firefox.evaluate(f"document.getElementById('{name}').textContent")

        firefox.ask("Navigate", url=path.as_uri() + "#search=alloc&details=1")
        assert "by 1,000 samples" in text("headline")
        pixel = "[...document.getElementById('canvas').getContext('2d').getImageData(99, 3, 1, 1).data]"
        assert firefox.evaluate(pixel)[3] > 0
        firefox.press("nn")
        assert text("position") == "2 of 3" and "collect" in text("callers")
        firefox.press(Keys.ENTER + "3")
        assert text("rows").startswith("15.0%15.0%150alloc")
        firefox.evaluate("history.back()")
        wait_until(lambda: not firefox.evaluate("document.getElementById('flame').hidden"), "the graph")
