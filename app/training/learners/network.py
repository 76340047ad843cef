"""The Bayesian filter of Abidi et al.: discretise, order, search, keep the Markov blanket."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats.contingency import chi2_contingency

from app.analysis.predictors.forms import DiscreteNetwork, Factor
from app.domain.arrays import Floats
from app.training.dataset import Dataset
from app.training.learners.discretise import mdlp_cuts
from app.training.learners.k2 import States, joint_counts, k2_search

CLASS = "glaucoma"


@dataclass(frozen=True)
class BayesianNetwork:
    """Learns a Bayesian network. The class is first in K2's order, so its prior can be left out."""

    names: Sequence[str]
    chi_squared_order: bool = True
    max_parents: int = 3
    softness: float = 0.0

    def __call__(self, data: Dataset) -> DiscreteNetwork:
        """Keeps what the class's posterior depends on: its children's tables."""
        cuts, states, parents = self.search(data)
        factors = [_factor(states, child, own) for child, own in parents.items() if CLASS in own]
        blanket = {name for factor in factors for name in factor.names}
        kept = {name: own for name, own in cuts.items() if name in blanket}
        return DiscreteNetwork(kept, tuple(factors), self.softness)

    def search(self, data: Dataset) -> tuple[dict[str, Floats], States, dict[str, list[str]]]:
        """Each variable's cuts, its state in each row, and its parents."""
        columns = dict(zip(self.names, data.table.columns(self.names).T, strict=True))
        cuts = {name: mdlp_cuts(column, data.positive) for name, column in columns.items()}
        kept = [name for name in self.names if cuts[name].size]
        states = {name: np.searchsorted(cuts[name], columns[name]) for name in kept}
        states[CLASS] = data.positive.astype(np.intp)
        if self.chi_squared_order:
            kept.sort(key=lambda name: -_chi_squared(states, name))
        parents = k2_search(states, [CLASS, *kept], self.max_parents)
        return {name: cuts[name] for name in kept}, states, parents


def _factor(states: States, child: str, parents: Sequence[str]) -> Factor:
    """The child's table under K2's prior, which adds one to every count."""
    names = (child, *sorted(set(parents) - {CLASS}))
    counts = joint_counts(states, [CLASS, *names]) + 1
    healthy, glaucoma = np.log(counts / counts.sum(axis=1, keepdims=True))
    return Factor(names, glaucoma - healthy)


def _chi_squared(states: States, name: str) -> float:
    return float(chi2_contingency(joint_counts(states, [name, CLASS]), correction=False).statistic)
