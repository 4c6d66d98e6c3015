"""`proteus-py report`, and its page in a real browser."""

import json
import re

import pytest
from programs import run_program, write_program
from toolchains import proteus_cc, require
from toolchains import run_program as run_native

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
MARKUP = '</script><img src=x onerror="document.title=1"><b id="injected">&lt;{x}<!--'
FIRST_RELEASE = {
    "version": 1,
    "unsettled": 0,
    "kernels": {
        "axpy": {
            "launches": 40,
            "compiles": 2,
            "memory_hits": 38,
            "disk_hits": 0,
            "fallbacks": 4,
            "compile_seconds": 0.25,
            "choices": [
                {
                    "constants": "a=2",
                    "settled": True,
                    "winner": "folded",
                    "seconds": {"generic": 3e-3, "folded": 1e-3},
                }
            ],
        }
    },
}


def record(number, **fields):
    """It costs 1/2 s, and each of its 1,024 launches saves 1/1024 s."""
    return {
        "key": f"{number:064x}",
        "target": "sm_90",
        "candidate": "folded",
        "origin": "compiled",
        "constants": {"n": str(number)},
        "launches": 1024,
        "compile_seconds": 0.5,
        "seconds": 1 / 1024,
        "generic_seconds": 2 / 1024,
        "registers": 32,
        "changes": [{"kind": "argument", "name": "n", "before": "0", "after": str(number)}],
        **fields,
    }


def stats_of(rank, records, name="stencil", **fields):
    compiled = sum(each["origin"] == "compiled" for each in records)
    counts = {
        "launches": 1024 * len(records),
        "compiles": compiled,
        "compile_seconds": compiled / 2,
    }
    event = {"kind": "compile", "kernel": name, "start": 1, "seconds": 8, "text": name}
    return {
        "version": 1,
        "process": {"id": str(rank), "rank": rank, "host": name, "started": 1e9, "seconds": 10},
        "kernels": {name: {**counts, "specializations": records, **fields}},
        "events": [event],
    }


@pytest.fixture
def report(command, tmp_path):
    """Takes paths, or the contents of files."""

    def make(*files, options=("--diffs", 0)):
        (folder := tmp_path / "stats").mkdir(exist_ok=True)
        paths = [each for each in files if not isinstance(each, str | dict)]
        for number, each in enumerate(files if not paths else ()):
            text = each if isinstance(each, str) else json.dumps(each)
            (folder / f"{number}.json").write_text(text)
        return command("report", *(paths or [folder]), "-o", tmp_path / "report.html", *options)

    return make


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium", "chromium-browser", "google-chrome")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET, timeout=240e3)
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, report, tmp_path):
    """The page of some stats. It must raise no error, and request nothing but itself."""
    page, troubles, address = browser.new_page(), [], (tmp_path / "report.html").as_uri()
    page.set_default_timeout(120e3)
    page.on("pageerror", troubles.append)
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("request", lambda request: request.url != address and troubles.append(request.url))

    def open_(*files, **options):
        assert (result := report(*files, **options)).status == 0, result.err
        page.goto(address)
        return page

    yield open_
    page.close()
    assert troubles == []


def tiles(page):
    return [text.replace("\xa0", " ") for text in page.locator(".tile b").all_inner_texts()]


def column(page, section, title):
    index = page.locator(f"#{section} th").all_inner_texts().index(title) + 1
    cells = page.locator(f"#{section} tbody > tr:not(.detail) > td:nth-child({index})")
    return [text.replace("\xa0", " ") for text in cells.all_inner_texts()]


def test_a_python_run_says_what_was_folded_why_again_and_what_changed(opened, tmp_path):
    source = """
        @pj.kernel(specialize=["n"])
        def divide(n, x):
            x[pj.grid(1)] //= n
        for n in 8, 8, 32:
            divide.forall(4)(n, np.arange(4))
    """
    run_program(write_program(tmp_path / "app.py", source), PROTEUS_STATS=tmp_path / "app.json")
    page = opened(tmp_path / "app.json", options=("--diffs", 1))
    assert column(page, "kernels", "Folded on") == ["n"]
    assert column(page, "kernels", "Launches") == ["3"]
    assert sorted(column(page, "specializations", "Constants")) == ["n=32", "n=8"]
    assert "What changed: n (1 time)" in page.inner_text("#summary")
    assert "No specialization here was timed" in page.inner_text("#gains")
    page.click("#specializations tr:has-text('n=32')")
    assert "changed from 8 to 32" in page.inner_text("#specializations .detail:visible")
    assert any("sdiv" in line for line in page.locator(".diff .removed").all_inner_texts())
    page.click("#diffs button:text-is('IR')")
    lines = page.locator(".diff > div").count()
    page.locator(".diff > button").first.click()
    assert page.locator(".diff > div").count() > lines

    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
    background = "() => getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light


def test_a_native_run_has_its_diff_without_the_program(opened, clang, tmp_path):
    source = """
        __attribute__((annotate("jit", 2))) int over(int x, int n) { return x / n; }
        int main(int count, char **words) { return over(count, 4); }
    """
    (tmp_path / "over.c").write_text(source)
    proteus_cc(clang, "-O2", "over.c", "-o", "over", cwd=tmp_path)
    stats = run_native(tmp_path / "over").stats
    (tmp_path / "over").unlink()
    page = opened(stats, options=())
    assert column(page, "specializations", "Constants") == ["n=4"]
    assert any(line.endswith(", 4") for line in page.locator(".diff .added").all_inner_texts())


def test_a_thousand_ranks_add_up_and_thousands_of_rows_can_be_searched(opened):
    shared = record(0, origin="disk")
    ranks = [[shared, *(record(3 * rank + n) for n in (1, 2, 3))] for rank in range(1000)]
    page = opened(*(stats_of(rank, records) for rank, records in enumerate(ranks)))
    assert tiles(page) == ["3,001", "1,500 s", "4,000 s", "+2,500 s"]
    assert column(page, "kernels", "Speed-up") == ["2.00\xd7"]
    assert column(page, "specializations", "Origin")[0] == "1,000 disk"
    assert page.locator("tr").count() < 100 and page.locator("circle.good").count() == 3001
    page.click("#processes button:text-is('Next')")
    assert column(page, "processes", "Process")[0] == "rank 15"
    page.fill("nav input", "n=2999")
    assert column(page, "specializations", "Constants") == ["n=2999"]
    assert page.locator("circle").count() == 1
    page.fill("nav input", "")
    page.hover("canvas")
    assert re.search(r"compiled at 1.s, for 8.s . rank 52\d", page.inner_text("#tip"))


def test_the_chart_parts_gains_from_losses_and_leads_to_the_row(opened):
    records = [record(1), record(2, launches=100), record(3, seconds=1.0), record(4, seconds=None)]
    page = opened(stats_of(0, records))
    points = "all => all.map(c => [c.classList[0], c.cy.baseVal.value])"
    heights = sorted(page.locator("circle").evaluate_all(points), key=lambda point: point[1])
    assert [kind for kind, _ in heights] == ["good", "bad", "bad"]
    page.click("circle.good")
    assert "512 launches" in page.inner_text("#specializations .detail:visible")
    page.click("#specializations th:has-text('Speed-up') button")
    assert column(page, "specializations", "Constants")[2:] == ["n=3", "n=4"]

    box = (page.hover("canvas"), page.locator("canvas").bounding_box())[1]
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.7, box["y"] + 10)
    page.mouse.up()
    assert page.is_visible("button:text-is('Whole run')")


def test_markup_in_names_and_values_stays_text(opened):
    texts = dict.fromkeys(("cause", "target", "candidate", "origin"), MARKUP)
    change = dict.fromkeys(("kind", "name", "before", "after"), MARKUP)
    own = record(1, constants={MARKUP: MARKUP}, stages={MARKUP: 1}, changes=[change], **texts)
    choice = {"constants": MARKUP, "winner": MARKUP, "reason": MARKUP, "seconds": {MARKUP: 1}}
    stats = stats_of(0, [own], MARKUP, choices=[choice], fallback_reasons={MARKUP: 1})
    stats["kernels"]["__proto__"] = {"launches": 1}
    stats["merges"] = [{"loops": [MARKUP, "b"], "how": "fused", "limit": MARKUP, "runs": 3}]
    page = opened(stats)
    assert column(page, "merges", "Loops") == [f"{MARKUP}, b"]
    for section in "kernels", "specializations", "choices":
        page.locator(f"#{section} tbody tr").first.click()
        assert MARKUP in page.inner_text(f"#{section} .detail:visible")
    page.hover("canvas")
    assert MARKUP in page.inner_text("#tip")
    assert column(page, "kernels", "Kernel") == [MARKUP, "__proto__"]
    assert page.locator("img, #injected").count() == 0 and page.locator("script").count() == 2


def test_markup_in_arguments_and_advice_stays_text(opened):
    steady = {"name": MARKUP, "kind": "integer", "first": MARKUP[2:], "values": 1, "watched": 9}
    hidden = steady | {"name": "key", "first": "<large>"}
    arguments = [steady, hidden, hidden | {"name": "damaged", "first": None}]
    page = opened(stats_of(0, [record(1)], language=MARKUP, arguments=arguments))
    page.locator("#kernels tbody tr").first.click()
    detail = page.inner_text("#kernels .detail:visible")
    assert f"always {MARKUP[2:]}" in detail and "always the same" in detail
    assert MARKUP in page.inner_text("#advice") and page.locator("img, #injected").count() == 0


def test_older_newer_and_damaged_files_make_one_right_page(opened, tmp_path):
    later = stats_of(1, [record(1, novelty=[1], spill_bytes=float("nan"))]) | {"novelty": {}}
    page = opened(FIRST_RELEASE, later, '{"version": 1, "ker', options=())
    assert tiles(page) == ["1", "750 ms", "1 s", "+250 ms"]
    assert column(page, "choices", "Speed-up") == ["3.00\xd7"]
    assert "2.json is damaged" in page.inner_text("#summary")
    assert "name a cache with --cache" in page.inner_text("#diffs")


def test_a_run_with_no_kernel_says_so(opened):
    page = opened({"version": 1, "kernels": {}})
    assert "No kernel was launched" in page.inner_text("#summary")
    assert not page.is_visible("#kernels")


def test_the_two_runtimes_of_a_process_are_one_process(report, tmp_path):
    report(stats_of(0, [record(1)]), stats_of(0, [record(2)], "other") | {"runtime": "native"})
    data = re.search(r'application/json">(.*)</script>', (tmp_path / "report.html").read_text())
    (process,) = json.loads(data[1])["processes"]
    assert (process["launches"], process["runtimes"]) == (2048, ["native"])


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        ("", "is empty"),
        ("hello", "not a stats file"),
        ("[]", "not a stats file"),
        ({"traceEvents": []}, "not a stats file"),
        ('{"version": 1, "kernels": {}}}', "put {rank} or {pid} in PROTEUS_STATS"),
        ({"version": 2, "kernels": 5}, "version 2, and this release reads up to 1"),
        (stats_of(0, [record(1, launches="many")]), "`kernels.stencil.specializations.0.launches`"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_gets_a_clear_error(report, tmp_path, contents, complaint):
    result = report(contents)
    assert result.status == 1 and complaint in result.err
    assert not (tmp_path / "report.html").exists()


def test_wrong_paths_get_clear_errors(command, tmp_path):
    assert "has no .json file" in command("report", tmp_path).err
    assert "No such file" in command("report", tmp_path / "absent").err
    (stats := tmp_path / "stats.json").write_text(json.dumps(FIRST_RELEASE))
    assert "is one of the stats files" in command("report", stats, "-o", stats).err
    assert "cannot write" in command("report", stats, "-o", tmp_path).err


def test_the_page_gives_advice_and_fits_a_narrow_screen(opened, tmp_path):
    source = """
        @pj.kernel(specialize="gain", jit="auto")
        def a_kernel_with_a_long_name(buckets, gain, keys):
            keys[pj.grid(1)] = gain + keys[pj.grid(1)] % buckets
        for _ in range(50):
            a_kernel_with_a_long_name.forall(1000)(7, 1, np.arange(1000))
    """
    run_program(write_program(tmp_path / "app.py", source), PROTEUS_STATS=tmp_path / "app.json")
    page = opened(tmp_path / "app.json")
    assert "Folding buckets is likely to make a_kernel_with" in page.inner_text("#summary")
    assert 'Write specialize=["buckets"] in its decorator' in page.inner_text("#advice")
    assert "Folding gain is likely to gain nothing" in page.inner_text("#advice")
    page.set_viewport_size({"width": 390, "height": 800})
    widths = "all => all.map(each => each.scrollWidth - each.clientWidth)"
    assert set(page.eval_on_selector_all(".scroll, #advice", widths)) == {0}
