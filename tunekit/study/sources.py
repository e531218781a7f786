"""Snapshots of the source studies that are passed as `learn_from`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tunekit.history import Results, Source, rank_rows
from tunekit.study.study import Study
from tunekit.utils.values import merge_entries

MAX_SOURCES = 100
#: Trials kept from each source: the best, the earliest, and others evenly spaced by rank.
_N_BEST, _N_FIRST, _N_OTHERS = 20, 20, 20


def encode_sources(studies: Iterable[Study] | Study, stored: Sequence[Any]) -> list[list[Any]]:
    """Return the "sources" setting. Snapshots in `stored` are reused, so a resume is exact."""
    studies = list(studies) if isinstance(studies, Iterable) else [studies]
    # Report only the types, as a storage URL passed by mistake may contain a password.
    if types := {type(study).__name__ for study in studies if not isinstance(study, Study)}:
        raise TypeError(f"learn_from must contain studies from load_study; got {sorted(types)}.")
    if len(studies) > MAX_SOURCES:
        raise ValueError(f"learn_from accepts at most {MAX_SOURCES} studies; got {len(studies)}.")
    unused_sources = [Source(*item) for item in stored]
    repositories = [(study.handle.repository, study) for study in studies]
    unique = {(r.study_id, r.storage.get_identity()): study for r, study in repositories}
    sources = [list(_reuse_or_create_source(study, unused_sources)) for study in unique.values()]
    return list(merge_entries({}, {"learn_from": sources})["learn_from"])


def _reuse_or_create_source(study: Study, unused_sources: list[Source]) -> Source:
    history = study.history
    study.close()
    uids = {0, *(record.uid for record in history.records)}
    for source in unused_sources:
        if source.study_id == study.handle.repository.study_id and source.last_trial_uid in uids:
            unused_sources.remove(source)
            return source
    return _create_source(study, history.results)


def _create_source(study: Study, results: Results) -> Source:
    if not any(record.values and record.space for record in results.records):
        raise ValueError(f"{study!r} in learn_from has no completed trial with parameters.")
    rows = rank_rows(results, np.arange(len(results)))
    spaced_ranks = np.linspace(0, len(rows) - 1, _N_OTHERS).astype(int).tolist()
    earliest_ranks = np.flatnonzero(rows < _N_FIRST).tolist()
    ranks = sorted({*range(min(_N_BEST, len(rows))), *earliest_ranks, *spaced_ranks})
    if len(rows) <= _N_BEST + _N_FIRST + _N_OTHERS:
        ranks = list(range(len(rows)))
    params = [results.records[rows[rank]].params for rank in ranks]
    # Rank among the kept trials, or a long search's many near-optimal trials would dominate.
    quantiles = [(rank + 0.5) / len(ranks) for rank in range(len(ranks))]
    study_id = study.handle.repository.study_id
    return Source(study.study_name, study_id, params, quantiles, results.records[-1].uid)
