"""The Bayesian-network classifier and feature selection of Abidi et al.

Features are discretised and ordered by chi-squared. K2 then finds the network, and only the class's
Markov blanket is kept.
"""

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
    """Learns a Bayesian-network classifier. Its scores leave out the prior odds of glaucoma."""

    names: Sequence[str]
    chi_squared_order: bool = True
    max_parents: int = 3
    softness: float = 0.0

    def __call__(self, data: Dataset) -> DiscreteNetwork:
        cuts, states, parents = self.search(data)
        factors, blanket = _fit(states, parents)
        kept = {name: own for name, own in cuts.items() if name in blanket}
        return DiscreteNetwork(kept, tuple(factors), self.softness)

    def search(self, data: Dataset) -> tuple[dict[str, Floats], States, dict[str, list[str]]]:
        """Discretises features and runs K2. Returns the thresholds, binned data and parents."""
        columns = dict(zip(self.names, data.table.columns(self.names).T, strict=True))
        cuts = {name: mdlp_cuts(column, data.positive) for name, column in columns.items()}
        kept = [name for name in self.names if cuts[name].size]
        states = {name: np.searchsorted(cuts[name], columns[name]) for name in kept}
        states[CLASS] = data.positive.astype(np.intp)
        if self.chi_squared_order:
            kept.sort(key=lambda name: -_chi_squared(states, name))
        parents = k2_search(states, [CLASS, *kept], self.max_parents)
        return {name: cuts[name] for name in kept}, states, parents


def _fit(states: States, parents: dict[str, list[str]]) -> tuple[list[Factor], list[str]]:
    """Fits a Bayesian network's probability tables, and finds the diagnosis's Markov blanket."""
    # Imported here, since it takes two seconds that other learners do not need.
    from pandas import DataFrame
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator

    children = {child: own for child, own in parents.items() if CLASS in own}
    network = DiscreteBayesianNetwork([(p, child) for child, own in children.items() for p in own])
    network.add_node(CLASS)
    rows = DataFrame({name: states[name] for name in network})
    network.fit(rows, estimator=DiscreteBayesianEstimator(prior_type="K2"))
    factors = []
    for table in map(network.get_cpds, children):
        names = (table.variable, *sorted(set(children[table.variable]) - {CLASS}))
        axes = [table.variables.index(name) for name in (CLASS, *names)]
        healthy, glaucoma = np.log(table.values.transpose(axes))
        factors.append(Factor(names, glaucoma - healthy))
    return factors, network.get_markov_blanket(CLASS)


def _chi_squared(states: States, name: str) -> float:
    return float(chi2_contingency(joint_counts(states, [name, CLASS]), correction=False).statistic)
