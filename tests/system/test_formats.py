"""JSON and pprof, as other programs read them."""

import gzip
import json
import os
import re
import time

import pprof
import pytest
from readers import go_pprof, go_pprof_total
from rig import PROFCTL, TOP, Profile, counting_samples, run

FORMATS = ".txt", ".folded", ".json", ".pb.gz", ".html"


def names_in(profile, stack):
    return [profile["frames"][frame]["function"] for frame in stack["frames"]]


def assert_totals_agree(profd, directory):
    text, folded, as_json, packed, page = paths = [directory / f"out{extension}" for extension in FORMATS]
    for path in paths:
        profd.ask("dump", "-o", path)
    profile = json.loads(as_json.read_text())
    samples = {
        int(re.search(r"Samples: +(\d+)", text.read_text())[1]),
        profile["samples"],
        sum(stack["samples"] for stack in profile["stacks"]),
        go_pprof_total(packed, "samples"),
        int(re.search(r'"samples":(\d+)', page.read_text())[1]),
    }
    assert samples == {profd.status()["samples"]}
    assert go_pprof_total(packed, "cpu") == profile["weight"] == Profile(folded.read_text()).total * profile["period"]


def test_go_tool_pprof_reads_types_mappings_lines_and_labels(profd, unit, build, scratch):
    container, program = "c0ffee" + "1" * 58, build("inlined.c", "inlined", "-g")
    process = unit(f"docker-{container}.scope").run(program, 200, "--password=hunter2")
    profd.ask("dump", "-o", scratch / "out.pb.gz")

    raw = go_pprof("-raw", scratch / "out.pb.gz")
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    source = (TOP / "tests/workloads/inlined.c").read_text().splitlines()
    hot_line = 1 + next(number for number, line in enumerate(source) if "hot line" in line)
    assert "PeriodType: cpu nanoseconds" in raw and re.search(r"\nsamples/count cpu/nanoseconds\b", raw)
    assert re.search(rf" {program} {build_id} \[FN\]\[FL\]\[LN\]\[IN\]", raw)
    assert re.search(rf" innermost \S+inlined.c:{hot_line}\b.*\n +between .*\n +host ", raw)
    for label, value in {"process": "inlined", "thread": "inlined", "container": container, "pid": process.pid}.items():
        assert re.search(rf"\b{label}:\[{value}\b", raw)
    assert f"unit:[docker-{container}.scope]" in raw and "hunter2" not in raw

    top = go_pprof("-top", "-unit=ms", scratch / "out.pb.gz")
    assert top.startswith("File: inlined\n")
    assert re.search(r"cum%\n.* innermost \(inline\)\n", top)
    with counting_samples():
        assert float(re.search(r"of ([\d.]+)ms total", top)[1]) == pytest.approx(1000 * process.cpu_seconds, rel=0.15)


def test_json_has_the_documented_shape(profd, unit, build):
    process = unit("web.service").run(build("inlined.c", "inlined", "-g"), 200)
    profile = json.loads(profd.ask("dump", "--format", "json").stdout)
    keys = {name: set(profile[name][0]) for name in ("images", "frames", "threads", "stacks")}
    assert keys == {
        "images": {"path", "build_id"},
        "frames": {"function", "kind", "named", "image", "address", "file", "line"},
        "threads": set("pid tid process thread executable command_line unit container cgroup parents uid wait".split()),
        "stacks": {"thread", "samples", "weight", "frames"},
    }
    manual = (TOP / "docs/formats.md").read_text()
    assert [key for key in set(profile).union(*keys.values()) if f"`{key}`" not in manual] == []
    assert (profile["version"], profile["event"], profile["unit"]) == (1, "cpu-clock", "nanoseconds")
    assert profile["weight"] == sum(stack["weight"] for stack in profile["stacks"])

    hottest = max(profile["stacks"], key=lambda stack: stack["samples"])
    thread, leaf = profile["threads"][hottest["thread"]], profile["frames"][hottest["frames"][-1]]
    assert names_in(profile, hottest)[-4:] == ["main", "host", "between", "innermost"]
    assert (thread["pid"], thread["unit"], thread["container"], thread["uid"]) == (process.pid, "web.service", None, 0)
    assert leaf["kind"] == "inlined" and profile["images"][leaf["image"]]["path"] == thread["executable"]


def test_a_diff_is_json_too(cgroup, profd, chain):
    periods = []
    for name in "alpha", "beta":
        time.sleep(1 - time.time() % 1)
        begin = int(time.time())
        cgroup.run(chain(name), 200)
        periods.append(f"@{begin}..@{int(time.time()) + 1}")
    diff = json.loads(profd.ask("diff", "--before", periods[0], "--after", periods[1], "--format", "json").stdout)
    changes = {change["name"]: (change["before"] > 0, change["after"] > 0) for change in diff["changes"][:2]}
    assert changes == {"alpha_inner": (True, False), "beta_inner": (False, True)}
    assert diff["before"]["samples"] + diff["after"]["samples"] == profd.samples()
    manual = (TOP / "docs/formats.md").read_text()
    assert [key for key in {*diff, *diff["changes"][0]} if f"`{key}`" not in manual] == []


def test_totals_agree_across_formats_whatever_the_names(cgroup, profd, lives, renamed, scratch):
    for name in "a;b", "a\nb 7", '"}]\\':
        cgroup.start(lives, "named", name)
    cgroup.start(renamed("app", "<[u8; 4] as Busy>::spin", "f<void (long, char)> 2"), 100)
    for workload in cgroup.workloads:
        workload.finish()
    assert_totals_agree(profd, scratch)


def test_odd_bytes_are_escaped_and_a_path_with_spaces_resolves(cgroup, start_profd, lives, renamed, scratch):
    (scratch / "a b  c").mkdir()
    program = renamed(os.fsdecode(b"a b  c/my app\xfe"), "outer", b"in\xffner")
    early = cgroup.start(program, -100)
    early.reached()
    profd = start_profd()
    early.go_on()
    early.finish()
    cgroup.run(lives, "named", "ab漢字漢字漢")

    assert_totals_agree(profd, scratch)
    profile = json.loads((scratch / "out.json").read_text())
    assert r"ab漢字漢字\xe6" in {thread["thread"] for thread in profile["threads"]}
    assert rf"{scratch}/a b  c/my app\xfe" in {image["path"] for image in profile["images"]}
    assert ["main", "outer", r"in\xffner"] in [names_in(profile, stack)[-3:] for stack in profile["stacks"]]
    strings = pprof.Whole(gzip.decompress((scratch / "out.pb.gz").read_bytes())).strings
    assert {r"in\xffner", r"ab漢字漢字\xe6"} < set(strings)


@pytest.mark.parametrize("extension", FORMATS)
def test_a_failed_write_leaves_the_old_file(cgroup, profd, chain, scratch, extension):
    cgroup.run(chain("alpha"), 30)
    (scratch / "out").mkdir()
    target = scratch / f"out/good{extension}"
    target.write_text("good")
    result = run("prlimit", "--fsize=20", PROFCTL, "--socket", profd.socket, "dump", "-o", target, check=False)
    assert result.returncode == 1 and "File too large" in result.stderr
    assert target.read_text() == "good" and os.listdir(target.parent) == [target.name]


def test_dev_stdout_appends_and_endings_are_read_in_any_case(cgroup, profd, chain, scratch):
    cgroup.run(chain("alpha"), 30)
    (scratch / "log").write_text("earlier\n")
    run("sh", "-c", '"$@" >>log', "sh", PROFCTL, "--socket", profd.socket, "dump", "-o", "/dev/stdout", cwd=scratch)
    assert (scratch / "log").read_text().startswith("earlier\nPeriod:")
    assert profd.ask("dump", "-o", scratch / "A.JSON").stderr == "" and json.loads((scratch / "A.JSON").read_text())
    assert "gets plain text" in profd.ask("dump", "-o", scratch / "a.png").stderr
