"""The model card that lies beside a bundle."""

from app.analysis.bundle import Bundle
from app.domain.notice import NOTICE
from app.reports.evaluation import interval


def model_card(bundle: Bundle) -> str:
    evaluation, provenance = bundle.metrics.evaluation, bundle.provenance
    limits = (
        *provenance.limits,
        "Its figures hold only for eyes and devices like those it was trained on.",
        "Its checks for swelling, inversion and the wrong eye were trained on simulated faults.",
    )
    return "\n\n".join(
        [
            f"# {bundle.name}",
            f"Version {bundle.version}, frame {bundle.frame}, seed {bundle.seed}. It gives the "
            "probability, at even prior odds, that an optic disc is glaucomatous.",
            NOTICE,
            "## Trained on",
            provenance.trained_on,
            f"{evaluation.healthy} healthy and {evaluation.glaucoma} glaucoma maps of "
            f"{evaluation.patients} patients were usable. By nested cross-validation, "
            f"the headline AUROC is {interval(evaluation.scores['headline'].auroc)}. The other "
            "figures are under `metrics` in manifest.json.",
            "## Limits",
            "\n".join(f"- {limit}" for limit in limits),
            "## Credit",
            provenance.credit,
            "## Terms",
            provenance.terms + "\n",
        ]
    )
