"""The seven learners of Yousefi et al. on real fields, in the trials of `benchmarks.fields`.

python -m benchmarks.learners DATA

They read the paper's 54 field inputs: a follow-up's differences from the first field. No real
series has an RNFL or a label, so they learn to tell real and worsened series from shuffled ones.
A series' score is the mean of its last two follow-ups'.
"""

import sys
from pathlib import Path

import numpy as np

from app.analysis.progression.learned import FIELD
from app.domain.models.table import Table
from app.reports.model_cards.evaluation import markdown_table
from app.services.models import bundles
from app.training.dataset import Dataset
from app.training.recipes.progression_recipe import seven_learners
from benchmarks import held_out, public_series
from benchmarks.fields import cluster, found_at_95, power_trials, share


def differences(eyes, visit):
    rows, norms = [], bundles.field_norms().model
    for eye in eyes:
        found = norms.deviations(eye.db, float(eye.row["age_years"]) + eye.years)
        values = np.c_[eye.db, found.md_db, found.psd_db]
        rows.append((values[visit] - values[0]).round(1))
    return Table(FIELD, np.array(rows))


def training_set(eyes, rng):
    mixed = [eye.shuffled(rng) for eye in eyes * 3]
    worsened = [
        eye.losing(np.outer(6 * (eye.years > 0), cluster(rng))) for eye in mixed[: len(eyes)]
    ]
    every = [*eyes, *worsened, *mixed[len(eyes) :]]
    patients = np.unique([eye.row["patient_id"] for eye in every], return_inverse=True)[1]
    return Dataset(differences(every, -1), np.arange(len(every)) < 2 * len(eyes), patients)


def main(data):
    rng, eyes = np.random.default_rng(0), public_series.washington(data)
    trials, scores = power_trials(data, rng), {}
    for fold in range(held_out.FOLDS):
        known = training_set([eye for eye in eyes if held_out.fold_of(eye) != fold], rng)
        fitted = {name: learn(FIELD) for name, learn in seven_learners(known, 0).items()}
        for title, every in trials.items():
            new = [eye for eye in every if held_out.fold_of(eye) == fold]
            tables = [differences(new, visit) for visit in (-2, -1)]
            for name, model in fitted.items():
                own = scores.setdefault(name, {}).setdefault(title, [])
                own.extend(-np.mean([*map(model.score, tables)], axis=0))
    titles = list(trials)[1:]
    rows = [
        [name, *(share(found_at_95(np.array(own[t]), own["Shuffled"])) for t in titles)]
        for name, own in scores.items()
    ]
    print(markdown_table(("At 5% of shuffled series", *titles), rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
