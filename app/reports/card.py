"""The model card that lies beside a bundle."""

from collections.abc import Sequence
from typing import Any

from app.analysis.bundle import Bundle, SubtypeBundle, TopographyBundle
from app.domain.notice import NOTICE
from app.reports.evaluation import interval


def topography_card(bundle: TopographyBundle) -> str:
    evaluation = bundle.metrics.evaluation
    return _card(
        bundle,
        "It gives the probability, at even prior odds, that an optic disc is glaucomatous.",
        f"{evaluation.healthy} healthy and {evaluation.glaucoma} glaucoma maps of "
        f"{evaluation.patients} patients were usable. By nested cross-validation, the headline "
        f"AUROC is {interval(evaluation.scores['headline'].auroc)}. The other figures are under "
        "`metrics` in manifest.json.",
        (
            "Its figures hold only for eyes and devices like those it was trained on.",
            "Its checks for swelling, inversion and the wrong eye learnt from simulated faults.",
        ),
    )


def subtypes_card(bundle: SubtypeBundle) -> str:
    rows, columns, features = bundle.model.codebook.shape
    return _card(
        bundle,
        f"It places a disc on a self-organising map of {len(bundle.model.subtypes)} subtypes.",
        f"{bundle.metrics.eyes} maps of {bundle.metrics.patients} patients were usable. The map "
        f"has {rows} x {columns} units over {features} features.",
        (
            "The subtypes and their descriptions are computed. No expert has reviewed them.",
            "A subtype's share of glaucoma reflects the training data's mix, and is not a risk.",
            "A subtype's number means nothing under another version of the model.",
        ),
    )


def _card(bundle: Bundle[Any, Any], purpose: str, figures: str, limits: Sequence[str]) -> str:
    provenance = bundle.provenance
    return "\n\n".join(
        [
            f"# {bundle.name}",
            f"Version {bundle.version}, frame {bundle.frame}, seed {bundle.seed}. {purpose}",
            NOTICE,
            "## Trained on",
            provenance.trained_on,
            figures,
            "## Limits",
            "\n".join(f"- {limit}" for limit in (*provenance.limits, *limits)),
            "## Credit",
            provenance.credit,
            "## Terms",
            provenance.terms + "\n",
        ]
    )
