"""The shipped models' nested figures beside the papers', and the test for leakage.

python -m benchmarks.papers DATA

DATA holds discs/manifest.csv, hrt/eyes.csv and oct/eyes.csv. With no DATA, only what is shipped.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import parallel_config

from app.domain.models.recipe_names import Recipe
from app.domain.models.recipes import Options
from app.reports.model_cards.evaluation import by_order_table, counted, interval, markdown_table
from app.services.models import bundles
from app.services.offline import files
from app.training.recipes import any_recipe
from app.training.recipes.zernike_recipe import BOTH_EYES

PUBLISHED = {
    "disc-zernike": {
        "headline": "",
        "bayesian_network": "",
        "svm": "",
        "mlp": "",
        "magnitude_network": "0.913 (Abidi)",
        "magnitude_svm": "0.853 (Abidi)",
        "magnitude_mlp": "0.804 (Abidi)",
        "c45_tree": "0.88 (Twa)",
        "bagged_trees": "",
        "boosted_trees": "",
        "cup_rvm": "",
        "best_single_parameter": "",
    },
    "disc-rim": {"headline": "0.83 (Twa, Moorfields)"},
    "hrt-parameters": {"headline": "", "best_single_parameter": ""},
    "oct-rnfl": {"headline": "", "best_single_parameter": "0.938 (Burgansky-Eliash, mean RNFL)"},
    "oct-mrw": {"headline": ""},
    "oct-rnfl-mrw": {"headline": ""},
    "oct-rnfl-mrw-bmo": {
        "headline": "",
        "linear_svm": "0.981 (Burgansky-Eliash)",
        "lda": "",
        "glm": "0.975 (Burgansky-Eliash)",
        "gam": "",
        "cart": "",
        "linear_svm_on_all": "0.948 (Burgansky-Eliash)",
        "lda_on_all": "0.902 (Burgansky-Eliash)",
        "best_single_parameter": "0.969 (Burgansky-Eliash, rim area)",
    },
    "oct-severity": {"headline": "0.854 (Burgansky-Eliash)", "best_single_parameter": ""},
}
ABIDI = {
    "headline": "",
    "magnitude_network": "0.86, 0.80, 0.838",
    "unordered_network": "0.80, 0.73, 0.772",
    "magnitude_svm": "0.85, 0.71, 0.803",
    "magnitude_mlp": "0.86, 0.61, 0.728",
}
BOWD = {"rvm": "0.90", "svm": "0.91", "rvm_forward": "0.92", "rvm_backward": "0.93"}
BOWD |= {"svm_forward": "0.94", "svm_backward": "0.94"}
STAND_IN = Options(kind="oct", inputs=("rnfl", "rnfl41", "rnfl47"))


def shipped_table():
    rows = []
    for name, published in PUBLISHED.items():
        found = bundles.shipped(name).metrics.evaluation
        for score, theirs in published.items():
            ours, older = found.scores[score], score == "headline" and found.auroc_from_age_50
            at_95 = f"{ours.sensitivity_at[95]:.2f}"
            rows.append(
                (
                    name,
                    score,
                    interval(ours.auroc),
                    f"{older.value:.3f}" if older else "",
                    at_95,
                    theirs,
                )
            )
    header = "Model", "Score", "AUROC", "From age 50", "Sensitivity at 95%", "In the paper"
    return markdown_table(header, rows)


def by_age_table():
    rows = []
    for name in ("oct-rnfl", "oct-mrw", "oct-rnfl-mrw", "oct-rnfl-mrw-bmo"):
        groups = bundles.shipped(name).metrics.figures.values()
        rows.append((name, *(f"{g['flagged']:.0%}, {g['outside limits']:.1%}" for g in groups)))
    return markdown_table(("Flagged, outside limits", "Under 55", "55 to 70", "Over 70"), rows)


def topography_tables():
    record = bundles.topography().metrics
    found, rows = record.evaluation, []
    for name, theirs in ABIDI.items():
        p = found.scores[name]
        ours = (interval(rate) for rate in (p.sensitivity, p.specificity, p.accuracy))
        calibration = f"{p.brier:.3f}", f"{p.calibration_slope:.2f}", f"{p.calibration_error:.3f}"
        rows.append((name, *ours, theirs, *calibration))
    rates = "Sensitivity", "Specificity", "Accuracy", "The paper's three"
    cut_offs = [
        (k, interval(c.sensitivity), interval(c.specificity)) for k, c in found.cut_offs.items()
    ]
    return "\n\n".join(
        [
            f"{counted(found)} Rates are at a probability of 0.5.",
            markdown_table(("Score", *rates, "Brier score", "Slope", "Calibration error"), rows),
            "`unordered_network` skips the chi-squared ordering, and has an AUROC of "
            f"{found.scores['unordered_network'].auroc.value:.3f}. In the paper, ordering raised "
            "the accuracy from 0.772 to 0.809.",
            markdown_table(("Positive from", *rates[:2]), cut_offs),
            "For the {people:.0f} people with both eyes scanned, the two discs together give an "
            "AUROC of {AUROC:.3f} ({low:.3f}-{high:.3f}).".format(**record.figures[BOTH_EYES]),
            "Balanced accuracy by Zernike order is from the wrapper's own folds, so its peak is "
            "optimistic. The paper's peaks are 0.713 (SLP) and 0.740 (MLP) at order 9, and 0.870 "
            "(SVM) at 12.",
            by_order_table(record),
        ]
    )


def shuffled(cases, seed):
    """Each patient takes another's label and mean deviation."""
    first = {case.patient_id: case for case in cases}
    donors = dict(
        zip(first, np.random.default_rng(seed).permutation([*first.values()]), strict=True)
    )
    return [
        replace(
            case,
            glaucoma=donors[case.patient_id].glaucoma,
            values={k: v for k, v in case.values.items() if k != "md_db"}
            | {k: v for k, v in donors[case.patient_id].values.items() if k == "md_db"},
        )
        for case in cases
    ]


def train(recipe, cases, options):
    return any_recipe.train(recipe, cases, options, lambda *_: None)[1]


def main(data):
    discs, hrt, octs = (
        files.read_cases(data / name, None, lambda *_: None)
        for name in ("discs/manifest.csv", "hrt/eyes.csv", "oct/eyes.csv")
    )
    record = train(Recipe.POLARIMETRY, octs, STAND_IN)
    rows = [(k, interval(record.evaluation.scores[k].auroc), v) for k, v in BOWD.items()]
    print(markdown_table(("Score", "AUROC on OCT sectors", "Bowd, on polarimetry"), rows))
    print("\nSectors by rank:", ", ".join(list(record.figures["Sectors by rank"])[:5]), end="\n\n")
    graded = [case for case in octs if "md_db" in case.values]
    runs = {
        Recipe.ZERNIKE: (discs, Options(add_high_orders=4), 1),
        Recipe.HRT: (hrt, Options(), 3),
        Recipe.RIM: (hrt, Options(), 3),
        Recipe.OCT: (octs, Options(inputs=("rnfl", "mrw")), 1),
        Recipe.SEVERITY: (graded, Options(inputs=("rnfl",)), 3),
        Recipe.POLARIMETRY: (octs[:500], STAND_IN, 1),
    }
    rows = []
    for recipe, (cases, options, times) in runs.items():
        found = [train(recipe, shuffled(cases, k), options).evaluation.scores for k in range(times)]
        areas = {name: np.mean([each[name].auroc.value for each in found]) for name in found[0]}
        spread = f"{min(areas.values()):.2f} to {max(areas.values()):.2f}"
        rows.append((recipe, times, f"{areas['headline']:.2f}", spread))
    print(markdown_table(("Recipe", "Shuffles", "Headline AUROC", "All its scores"), rows))


if __name__ == "__main__":
    print(shipped_table(), by_age_table(), topography_tables(), sep="\n\n", end="\n\n")
    if sys.argv[1:]:
        with parallel_config(n_jobs=-1):
            main(Path(sys.argv[1]))
