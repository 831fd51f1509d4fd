"""Tables rendered from made-up results, where every value can be worked out by hand."""

import csv
import io
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from shiftlab.report.absences import omissions
from shiftlab.report.labels import column_label
from shiftlab.report.setup import Setup, setup_page
from shiftlab.report.tables import latex, render_tables
from shiftlab.store.tasks import SHARED
from tests.report import made_up
from tests.report.made_up import results

HOSTILE = '=1+1 | *a* <b>&amp; $x$ \\input{y} 100% #_^~ [z](w) "é" 猫\nnext'
needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def study(tables, grid=(), scale=(), **changes):
    return made_up.study(
        tables, {"corruptions": ["fog", "contrast"]} | dict(grid), scale, **changes
    )


def lines(table):
    """The rows of a table's Markdown, with single spaces."""
    return [" ".join(line.split()) for line in table.sheet.markdown().splitlines()]


def cells_of(row):
    return [cell.strip() for cell in row.split("|")[1:-1]]


def set_up(made):
    """Each topic of the set-up page's last experiment, with our value and the published one."""
    _, _, experiments = setup_page(results(made), made.items).rpartition("\n## ")
    rows = [line for line in experiments.splitlines() if line.startswith("|")]
    topics, *_, ours, theirs = map(cells_of, rows)
    return {topic: values for topic, *values in zip(topics, ours, theirs, strict=True)}


def rows(table):
    return list(csv.DictReader(io.StringIO(table.files[f"{table.name}.csv"])))


def comparison(**keys):
    mine = {"model": "vit_b16", "targets": "imagenet_c", "methods": ["source", "tent", "cfa"]}
    return {"mine": mine | keys}


def by_hand(run):
    errors = {("tent", 1): (10, 30), ("tent", 2): (40, 20), ("cfa", 1): (24, 90)}
    fog, contrast = errors.get((run.method, run.seed), (26.08, 70))
    error = fog if run.stream.corruptions == ("fog",) else contrast
    return {"error": error, "status": "collapsed" if error == 90 else "ok"}


@pytest.fixture(scope="module")
def mine():
    return render_tables(results(study("own", comparisons=comparison()), by_hand))[0]


def test_a_mean_is_taken_within_each_seed_first(mine):
    source, tent, _ = rows(mine)
    assert (float(tent["Mean"]), float(tent["Mean std"])) == (25, pytest.approx(50**0.5, abs=1e-4))
    assert (float(tent["fg"]), float(tent["fg std"])) == (25, pytest.approx(450**0.5, abs=1e-4))
    assert (float(source["Mean"]), float(source["Mean std"])) == (48.04, 0)


def test_values_that_print_alike_share_the_mark_and_a_collapse_stays_in_the_mean(mine):
    assert lines(mine)[-2] == "| Tent | **25.0** ± 21.2 | **25.0** ± 7.1 | **25.0** ± 7.1 |"
    assert lines(mine)[-1] == "| CFA | **25.0** ± 1.5 | †80.0 ± 14.1 | †52.5 ± 6.3 |"
    assert rows(mine)[2]["notes"] == "fg: best; cnt: collapsed; Mean: collapsed"
    assert "† At least one run collapsed" in mine.sheet.key
    assert "fg: fog; cnt: contrast." in mine.sheet.key


def test_a_caption_says_what_was_run_and_links_to_the_set_up():
    made = study("cfa_04", {"images": 100})
    (table,) = render_tables(results(made))
    label = made.models.spec("tiny_beit_l16").label
    for fact in [
        label,
        "MNIST",
        "100 images",
        "2 seeds",
        "fog and contrast at severity 1, 2, 3, 4 and 5",
        "batches of 64",
    ]:
        assert fact in table.sheet.caption
    assert "(../tables/setup.md)" in table.markdown


def test_the_set_up_gives_both_values_of_each_difference():
    facts = set_up(study("cfa_04", {"images": 100, "methods": {"cfa": {"moments": 2}}}))
    assert facts["Images"] == ["100", "50,000"]
    assert facts["Seeds"] == ["2", "3"]
    assert facts["Corruptions"] == ["fog and contrast", "all 15 corruptions"]
    assert facts["Settings"] == ["CFA's moments 2", "CFA's moments 3"]
    assert (facts["Data"][1], facts["Batch size"]) == ("ImageNet-C", ["64", "64"])
    facts = set_up(made_up.study("cfa_04", base="paper"))
    assert all(ours == theirs for ours, theirs in list(facts.values())[2:])


def test_a_table_names_what_is_skipped_with_the_scales_reason():
    scale = {"left_out": {"imagenet_sketch": "Nothing stands in for it."}}
    (table,) = render_tables(results(study("cfa_02", {"skip": ["imagenet_sketch", "pl"]}, scale)))
    assert "leaves out 1 row and 1 column." in table.sheet.key
    assert "Not run here: ImageNet-Sketch. Nothing stands in for it." in table.sheet.key
    assert "Not run here: PL." in table.sheet.key


def test_a_mark_is_true_of_its_whole_cell():
    def record(run):
        inert = run.method == "cfa" or (run.method, run.stream.corruptions) == ("tent", ("fog",))
        return {"status": "inert"} if inert else {"error": 50 if run.method == "source" else 64}

    (table,) = render_tables(results(study("own", comparisons=comparison()), record))
    _, tent, cfa = table.sheet.lines
    assert [value.marks for value in tent.values] == ["§", "", ""]
    assert [value.marks for value in cfa.values] == ["§", "§", "§"]


def test_a_label_shows_the_rate_that_was_used():
    (table,) = render_tables(results(study("cfa_17", {"rate_factor": 25})))
    assert [row["Change"] for row in rows(table)[:2]] == ["rate 0.25", "rate 0.0025"]


def test_a_mean_of_one_column_or_one_row_is_not_printed():
    made = study(["cfa_04", "cfa_16"], {"corruptions": ["fog"], "severities": [5]})
    by_severity, by_corruption = render_tables(results(made))
    assert [row["Severity"] for row in rows(by_severity)] == ["5"]
    assert by_corruption.sheet.columns == ["fg"]
    assert "fg: fog." in by_corruption.sheet.key
    assert "column" not in by_corruption.sheet.key


def test_one_seed_has_no_deviation():
    (table,) = render_tables(results(study("nhl_m4", {"seeds": [7]})))
    assert "±" not in table.markdown
    assert "1 seed" in table.sheet.caption


def test_an_empty_cell_says_why():
    own = study("own", comparisons=comparison())
    last = own.all_runs()[-1]
    (table,) = render_tables(results(own, is_done=lambda run: run != last))
    assert lines(table)[-1].endswith("| pending | pending |")
    assert "some of those runs are not computed yet" in table.sheet.key
    (table,) = render_tables(results(study("cfa_02", {"severities": [1]})))
    assert "leaves out 3 columns" in table.sheet.key
    assert not render_tables(results(study("nhl_s4", {"severities": [5]})))


def test_the_cost_table_shows_a_method_that_never_stepped():
    def record(run):
        idle = {"stepped": 0, "passed_entropy": 0.125, "recoveries": run.seed}
        return {"diagnostics": idle if run.method == "sar" else {"stepped": 0.5}}

    (table,) = render_tables(results(study("later_03"), record))
    by_method = {row["Method"]: row for row in rows(table)}
    assert [float(by_method[name]["Batches that stepped (%)"]) for name in ("SAR", "CFA")] == [
        0,
        50,
    ]
    assert by_method["SAR"]["Filters and counts"] == "entropy 12.5 %, recoveries 1.5"
    assert "an abacus" in table.sheet.key


@pytest.mark.parametrize("other", ["a slide rule", f"an abacus{SHARED}"])
def test_times_from_unlike_or_shared_devices_are_not_set_side_by_side(other):
    made = study("nhl_s2", {"corruptions": ["gaussian_noise"]})
    (table,) = render_tables(results(made))
    assert [float(row["Seconds"]) for row in rows(table)] == [5, 4, 4, 4]
    unlike = results(made, lambda run: {"hardware": other} if run.seed == 2 else {})
    (table,) = render_tables(unlike)
    assert {row["Seconds"] for row in rows(table)} == {""}


@pytest.fixture(scope="module")
def hostile():
    methods = ["source", {"method": "tent", "label": HOSTILE}, {"method": "cfa", "label": "[2pt]"}]
    own = study("own", comparisons=comparison(title=HOSTILE, methods=methods))
    return render_tables(results(own))[0]


def test_a_users_text_stays_text_in_markdown_and_csv(hostile):
    words = " ".join(HOSTILE.split())
    tokens = MarkdownIt("commonmark").enable("table").parse(hostile.markdown)
    inline = []
    for token in tokens:
        if token.children:
            inline.append([(child.type, child.content) for child in token.children])
    assert [("text", words)] in inline
    assert ("text", words) in inline[0]
    assert rows(hostile)[1]["Method"] == f"'{words}"


def pdflatex(path):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", path.name]
    done = subprocess.run(
        command, cwd=path.parent, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


@needs_tex
def test_a_users_text_compiles_alone(hostile, tmp_path):
    (tmp_path / "mine.tex").write_text(hostile.files["own_mine.tex"])
    assert "1 page" in pdflatex(tmp_path / "mine.tex")
    assert r"\textbackslash{}input\{y\} 100\%" in hostile.files["own_mine.tex"]


@pytest.mark.slow
@needs_tex
def test_every_character_compiles_with_no_package(tmp_path):
    signs = "\n".join(latex.escape(chr(code)) for code in range(32, 0x2300))
    text = rf"\documentclass{{article}}\usepackage{{lmodern}}\begin{{document}}{signs}"
    text += r"\end{document}"
    (tmp_path / "signs.tex").write_text(re.sub(r"\{\[\}U\+\w+\{\]\}\n", "", text))
    assert "Output written" in pdflatex(tmp_path / "signs.tex")
    assert latex.escape("é 猫") == "\\'e {[}U+732B{]}"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    grid = {"seeds": [1, 2], "corruptions": ["gaussian_noise"], "severities": [3, 5]}
    tables = render_tables(results(study(["cfa", "nhl", "later"], grid)))
    for table in tables:
        for name, text in table.files.items():
            (folder / name).write_text(text, encoding="utf-8")
    return folder, tables


@pytest.mark.slow
def test_every_table_comes_in_three_formats(written):
    folder, tables = written
    names = [f"cfa_{n:02}" for n in range(1, 19)] + [f"nhl_s{n}" for n in range(1, 7)]
    names += [f"nhl_m{n}" for n in range(1, 6)] + [f"later_{n:02}" for n in range(1, 5)]
    assert [table.name for table in tables] == names
    for name in names:
        assert all((folder / f"{name}.{suffix}").is_file() for suffix in ("csv", "md", "tex"))


@pytest.mark.slow
def test_a_quick_table_never_takes_the_papers_names(written):
    _, tables = written
    for table in tables:
        for name in ("ImageNet", "CIFAR", "SVHN", "USPS", "ViT-B", "ViT-L", "ResNet-50", "WRN-28"):
            assert name not in table.markdown, table.name
        assert all(cell.differs for cell in table.filled.paired)
        if table.filled.paired:
            assert "Not a reproduction" in table.files[f"{table.name}_published.md"]
        assert len(table.sheet.caption.split()) < 60


@pytest.mark.slow
@needs_tex
def test_every_table_can_be_input_in_a_paper_and_fits_its_page(written):
    folder, _ = written
    inputs = "".join(rf"\input{{{path.stem}}}\clearpage" for path in sorted(folder.glob("*.tex")))
    preamble = r"\documentclass{article}\usepackage[a4paper,margin=15mm]{geometry}"
    preamble += r"\usepackage{booktabs,graphicx,lmodern}"
    (folder / "paper.ltx").write_text(rf"{preamble}\begin{{document}}{inputs}\end{{document}}")
    log = pdflatex(folder / "paper.ltx")
    assert "Float too large" not in log
    assert "Overfull \\vbox" not in log


def test_a_caption_lists_severities_that_have_gaps():
    made = made_up.study(["cfa_04"], {"severities": [2, 5]})
    assert "at severity 2 and 5," in Setup.of(results(made), made.needs()).caption


def test_one_target_is_thinned_alone_and_named_with_its_model_if_it_shares_its_data():
    roles = {"imagenet_c": "cifar100_generated", "cifar100_c": "cifar100_generated"}
    roles |= {"vit_b16": "vit_ti16_48px_cifar100", "vit_b16_cifar100": "vit_ti16_cifar100"}
    thin = {"cfa_02_imagenet_c": {"corruptions": ["fog"], "skip": ["t3a"]}}
    made = made_up.study(["cfa_02"], {"thin": thin, "seeds": [1]}, {"roles": roles})
    table = made.catalogue["cfa_02"]
    source, t3a, *_ = table.rows
    both = table.columns[1:3]
    assert [len(made.runs(table.need(source, column))) for column in both] == [2, 1]
    assert [len(made.runs(table.need(t3a, column))) for column in both] == [2, 0]
    assert [column_label(made, table, column) for column in both] == [
        f"CIFAR-100 with generated corruptions, ViT-Ti/16 at {size} px" for size in (96, 48)
    ]
    assert column_label(made, table, table.columns[0]) == "CIFAR-10-C"
    caption = Setup.of(results(made), (table.need(source, column) for column in both)).caption
    assert ": Gaussian noise and fog (ViT-Ti/16 at 96 px); fog (ViT-Ti/16 at 48 px)" in caption
    assert not omissions(made, table)
