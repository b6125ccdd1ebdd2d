"""The groups of a stored fit, and rows placed in them."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from torchfa.data.design import Design, join
from torchfa.data.encoding import Inputs
from torchfa.data.table import as_frame, listing, refuse_cells
from torchfa.posterior.cases import Cases
from torchfa.posterior.stored import StoredFit


class Grouping:
    """Gives cases two more side arrays: each row's "group", by position, and its "gate" design."""

    def __init__(self, fit: StoredFit) -> None:
        sources = json.loads(fit.tree["constant_data/row_group"].attrs["sources"])
        self.fit, self.label_column, self.mean_term = fit, sources["labels"], sources["means"]
        self.labels = fit.labels("group").rename(self.label_column)

    def positions(self, labels: Any) -> np.ndarray:
        labels = pd.Index(list(labels), tupleize_cols=False)
        positions = self.labels.get_indexer(labels)
        if len(unknown := labels[positions < 0].unique()):
            raise ValueError(
                f"The fit has no group {listing(unknown)}. Its groups are {listing(self.labels)}."
            )
        return positions

    def fitted_cases(self) -> Cases:
        cases = Cases.fitted(self.fit)
        cases.side.update(
            group=self.fit.constant("row_group"), gate=self.fit.constant("gate_design")
        )
        return cases

    def new_cases(self, inputs: Inputs, groups: Any) -> Cases:
        if inputs.data is None:  # nothing is known of these rows but where they come from
            known = groups if inputs.covariates is None else inputs.covariates
            rows = known.index if isinstance(known, pd.Series) else pd.DataFrame(known).index
            inputs = replace(inputs, data=pd.DataFrame(np.nan, rows, self.fit.variables))
        frame = self._joined(inputs, groups)
        group = np.zeros(len(frame), int)
        if self.label_column is not None:
            group = self.positions(frame[self.label_column])
        if self.mean_term is not None:
            inputs = replace(inputs, covariates=self._with_means(inputs, frame.index, group))
        cases = Cases.new(self.fit, inputs)
        gate = Design.expand(frame, self.fit.terms("gate"), "groups").table.to_numpy()
        cases.side.update(group=group, gate=gate)
        return cases

    def _joined(self, inputs: Inputs, groups: Any) -> pd.DataFrame:
        rows = as_frame(inputs.data, "data").index
        needed = [name for name in (self.label_column, *self.fit.terms("gate")) if name is not None]
        if not needed:
            return pd.DataFrame(index=rows)
        if groups is None:
            raise ValueError("The fit had groups: pass `groups` for the new rows too.")
        frame = join(groups, rows, inputs.labelled, "groups").rename(columns=str)
        if frame.shape[1] == len(needed) == 1:
            frame = frame.set_axis(needed, axis=1)
        if absent := [name for name in needed if name not in frame]:
            raise ValueError(f"groups lacks {listing(absent)}, which the fit used.")
        frame = frame[needed]
        refuse_cells(frame, frame.isna().to_numpy(bool), "of groups is missing", "Fill it in")
        return frame

    def _with_means(self, inputs: Inputs, rows: pd.Index, group: np.ndarray) -> pd.DataFrame:
        """The user's covariates, and the one that carries the groups' means."""
        terms = self.fit.terms("covariate")
        levels = terms.pop(self.mean_term) or []
        if terms and inputs.covariates is None:
            raise ValueError(f"The fit had covariates: pass {listing(terms)} for the new rows too.")
        if not terms and inputs.covariates is not None:
            raise ValueError("The fit had no covariates: leave them out, or fit again with them.")
        covariates = pd.DataFrame(index=rows)
        if inputs.covariates is not None:
            covariates = join(inputs.covariates, rows, inputs.labelled, "covariates")
        names = np.array(
            [str(label) if str(label) in levels else levels[0] for label in self.labels]
        )
        return covariates.assign(**{self.mean_term: names[group]})
