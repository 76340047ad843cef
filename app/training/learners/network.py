"""The Bayesian filter of Abidi et al.: discretise, order, search, keep the Markov blanket."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator
from scipy.stats.contingency import chi2_contingency, crosstab

from app.analysis.predictors.forms import DiscreteNetwork, Factor
from app.domain.arrays import Floats
from app.training.dataset import Dataset
from app.training.learners.discretise import mdlp_cuts
from app.training.learners.k2 import States, k2_search

CLASS = "glaucoma"


@dataclass(frozen=True)
class BayesianNetwork:
    """Learns a Bayesian network. The class is first in K2's order, so its prior can be left out."""

    names: Sequence[str]
    chi_squared_order: bool = True
    max_parents: int = 3
    softness: float = 0.0

    def __call__(self, data: Dataset) -> DiscreteNetwork:
        return replace(export(*self.fit(data)), softness=self.softness)

    def fit(self, data: Dataset) -> tuple[DiscreteBayesianNetwork, dict[str, Floats]]:
        columns = dict(zip(self.names, data.table.columns(self.names).T, strict=True))
        cuts = {name: mdlp_cuts(column, data.positive) for name, column in columns.items()}
        kept = [name for name in self.names if cuts[name].size]
        states = {name: np.searchsorted(cuts[name], columns[name]) for name in kept}
        states[CLASS] = data.positive.astype(np.intp)
        if self.chi_squared_order:
            kept.sort(key=lambda name: -_chi_squared(states, name))
        parents = k2_search(states, [CLASS, *kept], self.max_parents)
        network = DiscreteBayesianNetwork()
        network.add_nodes_from(parents)
        network.add_edges_from((p, child) for child, family in parents.items() for p in family)
        network.fit(pd.DataFrame(states), estimator=DiscreteBayesianEstimator(prior_type="K2"))
        return network, {name: cuts[name] for name in kept}


def export(network: DiscreteBayesianNetwork, cuts: dict[str, Floats]) -> DiscreteNetwork:
    """Keep what the class's posterior depends on: its children's tables."""
    factors = []
    for child in network.get_children(CLASS):
        cpd = network.get_cpds(child)
        healthy, glaucoma = np.moveaxis(np.log(cpd.values), cpd.variables.index(CLASS), 0)
        names = tuple(name for name in cpd.variables if name != CLASS)
        factors.append(Factor(names, glaucoma - healthy))
    blanket = set(network.get_markov_blanket(CLASS))
    return DiscreteNetwork({k: v for k, v in cuts.items() if k in blanket}, tuple(factors))


def _chi_squared(states: States, name: str) -> float:
    counts = crosstab(states[name], states[CLASS]).count
    return float(chi2_contingency(counts, correction=False).statistic)
