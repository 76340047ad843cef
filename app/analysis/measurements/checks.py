"""Checks that a measurement's values agree with each other."""

from collections.abc import Iterator, Mapping

from app.domain.results import Action, Finding, Verdict


def unlike_its_sectors(values: Mapping[str, float], sums: Mapping[str, float]) -> Iterator[Finding]:
    for name, value in sums.items():
        if abs(values[name] - value) > 0.1 * value:
            text = f"{name} is {values[name]:g}, but its sectors give {value:.4g}."
            yield misstated("inconsistent_values", text, values[name], value)


def larger_than_whole(values: Mapping[str, float], wholes: Mapping[str, str]) -> Iterator[Finding]:
    for part, whole in wholes.items():
        if whole in values and values.get(part, 0) > 1.02 * (limit := values[whole]):
            text = f"{part} is {values[part]:g}, more than {whole}, which is {limit:g}."
            yield misstated("inconsistent_values", text, values[part], limit)


def misstated(code: str, detail: str, measured: float, limit: float) -> Finding:
    return Finding(code, Action.FIX_METADATA, Verdict.UNUSABLE, detail, measured, limit)
