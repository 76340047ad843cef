import re
from pathlib import Path

import pytest

from app.reports.card import topography_card
from app.reports.evaluation import training_report
from app.reports.subtypes import subtypes_report
from app.services import bundles

ROOT = Path(__file__).parents[1]


def test_the_published_figures_are_the_shipped_models():
    bundle = bundles.topography()
    assert training_report(bundle.metrics) in (ROOT / "docs/accuracy.md").read_text()
    assert topography_card(bundle) == (ROOT / "models_store" / bundle.name / "CARD.md").read_text()
    auroc = bundle.metrics.evaluation.scores["headline"].auroc.value
    assert f"AUROC is {auroc:.3f}" in (ROOT / "README.md").read_text()


def test_the_published_subtypes_are_the_shipped_maps():
    assert subtypes_report(bundles.subtypes()) in (ROOT / "docs/history.md").read_text()


def test_every_finding_is_documented():
    source = "".join(p.read_text() for p in (ROOT / "app/analysis/topography/quality").glob("*.py"))
    documented = re.findall(r"^\| `(\w+)` \| `(\w+)`", (ROOT / "docs/quality.md").read_text(), re.M)
    raised = re.findall(r'"(\w+)", Action\.(\w+)', source)
    assert {(code, action.lower()) for code, action in raised} == set(documented)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        text = (page.parent / file if file else page).read_text()
        headings = {re.sub(r"\W+", "-", h.lower()) for h in re.findall(r"^#+ (.*)", text, re.M)}
        assert not anchor or anchor in headings
