"""A subtype map's figures as Markdown."""

from app.analysis.bundle import SubtypeBundle
from app.reports.evaluation import markdown_table


def subtypes_report(bundle: SubtypeBundle) -> str:
    errors, bic = bundle.metrics.quantisation_errors, bundle.metrics.bic_shortfall
    return "\n\n".join(
        [
            markdown_table(
                ("Map", *(f"M{k}" for k in range(1, len(errors) + 1))),
                [("Quantisation error", *(f"{error:.4f}" for error in errors))],
            ),
            markdown_table(
                ("K", *map(str, bic)),
                [("BIC short of the best", *(f"{v:.0f}" for v in bic.values()))],
            ),
            markdown_table(
                ("Subtype", "Eyes", "With glaucoma", "Median cup depth (um)", "Median radius (um)"),
                (
                    (
                        s.number,
                        s.eyes,
                        f"{s.glaucoma_share:.0%}",
                        int(s.cup_depth_um),
                        int(s.cup_radius_um),
                    )
                    for s in bundle.model.subtypes
                ),
            ),
        ]
    )
