import html
import io
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from PIL import Image
from synthetic import pairs_of, people

import samewise as sw
from samewise.metrics.rates import POPULATION_CAVEAT
from samewise.report.verdict import verdict

AWKWARD = ["=1+1", "<b>", "[red]", "$x^$", "007", "NA", "{{ 1 + 1 }}", '"><img src=x>', "名前", "long" * 30]

# The report runs no script, so a page around it does the measuring.
PROBE = """<iframe src="report.html" width=360></iframe><iframe src="report.html" width=1100></iframe><pre></pre>
<script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    text: page.body.innerText,
    names: [...page.querySelectorAll("bdi")].map(name => name.textContent),
    pictures: [...page.images].map(picture => picture.naturalWidth),
    plots: [...page.querySelectorAll("svg")].map(plot => plot.getBoundingClientRect().width),
  })))</script>"""


def written(evaluation, folder, **options):
    sw.write_report(evaluation, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def in_chromium(folder):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    (folder / "probe.html").write_text(PROBE)
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *flags, f"--user-data-dir={folder / 'profile'}", (folder / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.DOTALL)[1]))


def test_in_a_browser_names_stay_text_and_nothing_overflows(tmp_path):
    X, identities = people(100)
    names = np.array(AWKWARD)[identities % len(AWKWARD)]
    vectors = sw.Vectors(X, np.array([f"{name} {row}" for row, name in enumerate(names)]), identities.astype(str))
    evaluation = sw.evaluate(vectors, methods=["cosine", sw.PLDA(0.1)], group_by=names, split_by=identities % 3)
    evaluation = replace(evaluation, warnings=tuple(AWKWARD))
    Image.new("RGB", (40, 30)).save(jpeg := io.BytesIO(), "JPEG")
    shown = evaluation.subject.worst[0].a
    written(evaluation, tmp_path, command=" ".join(AWKWARD), thumbnail={shown: jpeg.getvalue()}.get)

    ids = {name for mistake in evaluation.subject.worst for name in (mistake.a, mistake.b)}
    phone, desktop = in_chromium(tmp_path)
    for seen in (phone, desktop):
        assert seen["overflow"] == 0
        assert set(seen["names"]) >= {*AWKWARD, *ids}
        assert all(text in seen["text"] for text in [*verdict(evaluation), " ".join(AWKWARD), "Sites", "Warnings"])
        assert set(seen["pictures"]) == {40}
        assert [width > 300 for width in seen["plots"]] == [True] * 6


def test_the_page_refers_to_nothing_outside_itself(compared, tmp_path):
    page = written(compared, tmp_path)
    assert set(re.findall(r'(?:href="|src="|url\()(.)', page)) == {"#"}
    assert "<script" not in page
    ids = re.findall(r' id="(.*?)"', page)
    assert len(ids) == len(set(ids))


def test_the_page_repeats_whatever_the_plot_settings_and_leaves_them_alone(compared, tmp_path):
    first = written(compared, tmp_path)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = matplotlib.rcParams.copy()
        assert written(compared, tmp_path) == first
        assert dict.__eq__(matplotlib.rcParams, before)  # Plain equality would choose a backend.


def test_a_million_scores_make_a_small_page(tmp_path):
    same = np.arange(1_000_000) < 100_000
    page = written(sw.evaluate_scores(same, np.random.default_rng(0).normal(3 * same)), tmp_path)
    assert "900 of 900,000" in page
    assert len(page) < 120_000


def test_distances_keep_their_sign(distances, tmp_path):
    same, values, _ = distances
    ids = np.arange(2 * len(same)).reshape(-1, 2)
    page = written(sw.evaluate_scores(same, values, ids=ids, lower_is_same=True), tmp_path)
    closest = re.search(r'<td class="number">(.*?)<', page)[1]
    assert float(closest) == pytest.approx(values[~same].min(), rel=1e-3)
    assert {np.sign(float(text)) for text in re.findall(r'"Threshold" class="whole"><b>(.*?)<', page)} == {1}


def test_a_saved_model_is_shown_at_its_own_threshold(tmp_path):
    model = sw.fit(*people(), method="plda", equal_errors=True)
    X, identities = people(100, seed=1)
    page = written(sw.evaluate(X, identities, model=model, group_by=identities // 2), tmp_path)
    own = re.search(r"the model's own.*?<b>(.*?)<", page, re.DOTALL)[1]
    assert float(own) == pytest.approx(model.threshold, rel=1e-3)
    assert "40 of 50 with the most errors" in page
    assert POPULATION_CAVEAT in page


@pytest.mark.parametrize("scores", [[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1], [np.inf, 1e30, -np.inf, 0]])
def test_degenerate_scores_still_give_a_page(scores, tmp_path):
    page = written(sw.evaluate_scores([1, 1, 0, 0], scores), tmp_path)
    assert page.count("<svg") == 6
    assert 'class="few" title' in page
    assert not re.search(r"\bnan\b", page)


@pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")
def test_the_report_of_a_fit_shows_the_models_warnings(tmp_path):
    rows, identities = people()
    pairs, same = pairs_of(identities, 2000)
    fitted = sw.fit_for_report(rows, pairs=pairs, same=same, method="kissme")
    (warning,) = [one.text for one in fitted.model.diagnostics if one.code == "identities-guessed-from-pairs"]
    evaluation = fitted.evaluation()
    assert warning in evaluation.warnings
    sw.write_report(evaluation, tmp_path / "page.html")
    assert warning in (tmp_path / "page.html").read_text(encoding="utf-8")
