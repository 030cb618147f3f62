import copy
import json
import os
import shutil
import subprocess
from dataclasses import asdict
from html import unescape

import numpy as np
import pytest

from facefit import FacefitError
from facefit.evaluation.assess import assess
from facefit.evaluation.report import write_report
from facefit.inference.images import read_image
from facefit.ops.gate import GateSettings, Scores, decide

MARKUP = "<img src=x onerror=alert(1)> $é$"
# The report allows no script, so a page that frames it looks at what the browser made of it.
PROBE = """<body><iframe src="report.html" width="1000" height="800" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    text: page.body.innerText,
    images: [...page.images].map(image => [image.src.slice(0, 10), image.naturalWidth]),
    active: page.querySelectorAll('script, link, [onerror], [href]').length,
    overflow: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  })"></iframe>"""


@pytest.fixture(scope="module")
def assessed(drawn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("assessed")
    snapshot = copy.deepcopy(drawn[1])
    snapshot.points[snapshot.names.index("trainset/face00001.png"), 30] += 45
    return folder, assess(drawn[2], snapshot, "test", folder)


@pytest.fixture
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    return program


def test_assessing_writes_scores_and_pictures_and_finds_the_wrong_label(assessed):
    folder, scores = assessed
    assert json.loads((folder / "metrics.json").read_text()) == {"format": 1, **scores}
    for name in ("ced", "point_errors", "best", "worst", "suspect_labels"):
        assert read_image(folder / f"{name}.png").std() > 10
    details = json.loads((folder / "details.json").read_text())
    errors = [face["error"] for face in details["worst"]]
    assert errors == sorted(errors, reverse=True)
    assert np.mean(errors) == pytest.approx(scores["nme"])
    assert (details["suspects"][0]["name"], details["suspects"][0]["worst_point"]) == (
        "trainset/face00001.png",
        30,
    )


def test_the_report_in_a_browser(assessed, chromium, tmp_path):
    folder, scores = assessed
    errors = np.linspace(2, 4, 20)
    decision = decide(
        Scores(errors),
        Scores(errors + 1.25),
        mean_shape=errors * 5,
        groups=np.arange(20),
        subsets={"<b>hard</b>": errors > 3},
        settings=GateSettings(),
    )
    lineage = {"data": "f" * 300, "recipe": "<script>alert(1)</script>"}
    write_report(
        folder, tmp_path / "report.html", title="</title>x", decision=asdict(decision), lineage=lineage
    )
    (tmp_path / "probe.html").write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.check_output(
        [*command, (tmp_path / "probe.html").as_uri()], encoding="utf-8", timeout=180
    )
    page = json.loads(unescape(dom.partition("<body>")[2].partition("</body>")[0]))

    shown = [MARKUP, "</title>x", lineage["recipe"], "<b>hard</b>", decision.reason, "3.00\t4.25"]
    shown += [f"{scores['nme']:.2f}%", "normaliser: inter-ocular", "boxes: labels' extent", "face00001.png"]
    assert [text for text in shown if text not in page["text"]] == []
    assert len(page["images"]) >= 2 + 8 + 8 + 1
    assert all(source == "data:image" and width > 0 for source, width in page["images"])
    assert (page["active"], page["overflow"]) == (0, False)


def test_a_report_without_a_ruling_claims_none(assessed, tmp_path):
    write_report(assessed[0], tmp_path / "report.html", title="trial", decision=None, lineage={})
    assert "champion" not in (tmp_path / "report.html").read_text().lower()


def test_a_newer_format_is_refused(assessed, tmp_path):
    shutil.copytree(assessed[0], tmp_path / "newer")
    (tmp_path / "newer/details.json").write_text('{"format": 2}')
    with pytest.raises(FacefitError, match="newer facefit"):
        write_report(tmp_path / "newer", tmp_path / "report.html", title="", decision=None, lineage={})
