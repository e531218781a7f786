"""Objectives that are a mean over cases: text retrieval, a heuristic solver, and five folds.

The last retrieval task and the last solver task are held out, and so are all the tables.
"""

import ast
import re
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.efficiency import CACHE_DIRECTORY
from benchmarks.tables.hand_written import HAND_WRITTEN
from benchmarks.tables.models import compute_loss, fit_lightgbm
from benchmarks.tables.suite import HELD_OUT, Split, Table, load_table

DOCUMENT_COUNT, QUERY_COUNT, INSTANCE_COUNT, NODE_COUNT, MOVE_COUNT = 500, 200, 100, 48, 200
EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"


class Task(NamedTuple):
    #: Takes a trial and a seed, and returns the function that evaluates one case.
    suggest: Callable[[Any, int], Callable[[int], float]]
    case_count: int


@cache
def load_corpus(package: str) -> tuple[list[str], list[str]]:
    """Return the first line of each docstring as a query, and the rest as its document."""
    texts = {}
    for path in sorted(Path(find_spec(package).origin).parent.rglob("*.py")):
        nodes = () if "tests" in path.parts else ast.walk(ast.parse(path.read_bytes()))
        for node in nodes:
            if (
                isinstance(node, ast.FunctionDef)
                and len(text := ast.get_docstring(node) or "") > 400
            ):
                query, _, rest = text.partition("\n")
                texts[query] = " ".join(rest.split())
    pairs = list(texts.items())
    pairs = [pairs[i] for i in np.random.default_rng(0).permutation(len(pairs))[:DOCUMENT_COUNT]]
    return [query for query, _ in pairs[:QUERY_COUNT]], [document for _, document in pairs]


@cache
def load_similarities(package: str) -> np.ndarray:
    """Return the cosine similarity of each query's embedding to each document's."""
    if (path := CACHE_DIRECTORY / "partial" / f"{package}-similarities.npy").exists():
        return np.load(path)
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDING_MODEL, "tokenizer.json")).compile()
    session = InferenceSession(hf_hub_download(EMBEDDING_MODEL, "onnx/model.onnx"))

    def embed_text(text: str) -> np.ndarray:
        ids = np.array([[token for token in tokenizer.encode(text).ids if token][:64]])  # 0 pads.
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        vector = session.run(None, inputs)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)

    queries, documents = (np.array([*map(embed_text, texts)]) for texts in load_corpus(package))
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, queries @ documents.T)
    return np.load(path)


@cache
def count_terms(package: str, chunk_size: int, stem_length: int) -> tuple[Any, ...]:
    """Return the term counts of the queries and the chunks, chunk lengths, and document offsets."""
    from sklearn.feature_extraction.text import CountVectorizer

    queries, documents = (
        [[word[:stem_length] for word in re.findall("[a-z]+", text.lower())] for text in texts]
        for texts in load_corpus(package)
    )
    groups = [[d[i : i + chunk_size] for i in range(0, len(d) or 1, chunk_size)] for d in documents]
    chunks = [chunk for group in groups for chunk in group]
    vectorizer = CountVectorizer(analyzer=list).fit(queries)
    lengths, offsets = np.array([*map(len, chunks)]), np.cumsum([0, *map(len, groups[:-1])])
    return vectorizer.transform(queries), vectorizer.transform(chunks).tocsc(), lengths, offsets


def suggest_retrieval(package: str, trial: Any, seed: int) -> Callable[[int], float]:
    """Return 1 minus the reciprocal rank of a query's document, by BM25 and embeddings."""
    chunk_size, stem_length = (
        2 ** trial.suggest_int("log_chunk", 3, 9),
        trial.suggest_int("stem", 2, 8),
    )
    k1, b = trial.suggest_float("k1", 0.1, 10, log=True), trial.suggest_float("b", 0, 1)
    idf_power, weight = trial.suggest_float("idf_power", 0, 3), trial.suggest_float("dense", 0, 1)
    pool = {"max": np.maximum, "sum": np.add}[trial.suggest_categorical("pool", ["max", "sum"])]
    is_rank_fusion = trial.suggest_categorical("fusion", ["score", "rank"]) == "rank"
    queries, counts, lengths, offsets = count_terms(package, chunk_size, stem_length)
    frequencies, weights = np.diff(counts.indptr), counts.astype(float)
    weights.data /= counts.data + k1 * (1 - b + b * lengths / lengths.mean())[counts.indices]
    idf = np.log1p((len(lengths) - frequencies + 0.5) / (frequencies + 0.5)) ** idf_power

    def evaluate_query(index: int) -> float:
        terms = queries.indices[queries.indptr[index] : queries.indptr[index + 1]]
        lexical = pool.reduceat(weights[:, terms] @ idf[terms], offsets)
        scores = np.array([lexical, load_similarities(package)[index]])
        if is_rank_fusion:
            scores = 1 / (20 + (-scores).argsort().argsort())
        fused = np.array([1 - weight, weight]) / (scores.std(axis=1) + 1e-9) @ scores
        return 1 - 1 / np.sum(fused >= fused[index])

    return evaluate_query


@cache
def create_graphs(family: str) -> np.ndarray:
    rng, shape = np.random.default_rng(0), (INSTANCE_COUNT, NODE_COUNT, NODE_COUNT)
    densities = rng.uniform(0.05, 1 if family == "signed" else 0.3, (INSTANCE_COUNT, 1, 1))
    weights = {"sparse": 1, "signed": rng.normal(size=shape), "weighted": rng.pareto(3, shape)}
    upper = np.triu(weights[family] * (rng.random(shape) < densities), 1)
    return upper + upper.transpose(0, 2, 1)


def suggest_solver(family: str, trial: Any, seed: int) -> Callable[[int], float]:
    """Return the energy that annealing with a tabu list reaches on a maximum cut instance."""
    start = trial.suggest_float("start_temperature", 0.01, 100, log=True)
    cooling = trial.suggest_float("cooling", 1e-3, 1, log=True)
    tenure, penalty = (
        trial.suggest_int("tenure", 0, 30),
        trial.suggest_float("penalty", 1e-3, 3, log=True),
    )
    visibility = trial.suggest_float("visible_share", 0.03, 1, log=True)
    kick = trial.suggest_float("kick_rate", 1e-3, 0.5, log=True)
    graphs, rng, rows = (
        create_graphs(family),
        np.random.default_rng(seed),
        np.arange(INSTANCE_COUNT),
    )
    spins = rng.choice([-1.0, 1.0], graphs.shape[:2])
    fields, flip_counts, last_flips = np.matvec(graphs, spins), 0 * spins, 0 * spins - 99
    best = energies = (spins * fields).sum(axis=1) / 2
    for move, (u, v) in enumerate(rng.random((MOVE_COUNT, 2, *spins.shape), "f")):
        gains, temperature = 2 * spins * fields, start * cooling ** (move / MOVE_COUNT)
        scores = gains - temperature * np.log(u + 1e-9) - penalty * flip_counts
        scores -= 1e3 * ((v > visibility) | (move - last_flips <= tenure))
        nodes = rows, np.where(u[:, 0] < kick, v.argmax(axis=1), scores.argmax(axis=1))
        energies, spins[nodes], last_flips[nodes] = energies - gains[nodes], -spins[nodes], move
        fields += 2 * spins[nodes][:, None] * graphs[nodes]
        flip_counts[nodes] += 1
        best = np.minimum(best, energies)
    return (best / np.linalg.norm(graphs, axis=(1, 2))).item


def suggest_folds(table: Table, trial: Any, seed: int) -> Callable[[int], float]:
    params, (X, y, class_count) = HAND_WRITTEN["lightgbm"](trial), load_table(table)
    rows = np.random.default_rng(seed).permutation(len(y))[:1000]

    def evaluate_fold(fold: int) -> float:
        is_valid = np.arange(len(rows)) % 5 == fold
        train, valid = ((X[each], y[each]) for each in (rows[~is_valid], rows[is_valid]))
        predict = fit_lightgbm(params, Split(train, valid, valid, class_count), seed, True)
        return compute_loss(predict, *valid)

    return evaluate_fold


TASKS = {
    **{
        f"retrieval/{package}": Task(partial(suggest_retrieval, package), QUERY_COUNT)
        for package in ("scipy", "sklearn", "pandas")
    },
    **{
        f"solver/{family}": Task(partial(suggest_solver, family), INSTANCE_COUNT)
        for family in ("sparse", "signed", "weighted")
    },
    **{f"folds/{t.name.split('/')[1]}": Task(partial(suggest_folds, t), 5) for t in HELD_OUT},
}
