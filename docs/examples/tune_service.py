"""Tune a prompt and its retrieval against a paid, rate-limited API, 50 trials at a time.

Kill it at any point, and run it again to resume. It needs `httpx`.
"""

import argparse
import asyncio
import functools
import random
import statistics

import httpx
from mock_service import start_service

import tunekit

rng = random.Random(0)
FACTS = {
    f"the {quantity} of part{part}": f"{rng.randrange(1000)}units"
    for part in range(10)
    for quantity in ("mass", "length", "width", "price")
}
WORDS = " ".join(f"{subject} is {answer} ." for subject, answer in FACTS.items()).split()
INSTRUCTIONS = {
    "plain": "Answer the question.",
    "grounded": "Answer using only the context.",
    "reasoned": "Think step by step, then answer.",
    "both": "Think step by step, using only the context.",
}


class RateLimitError(Exception):
    pass


def retrieve_chunks(subject, chunk_size, top_k):
    chunks = [WORDS[start : start + chunk_size] for start in range(0, len(WORDS), chunk_size)]
    chunks.sort(key=lambda chunk: -len(set(chunk) & set(subject.split())))
    return [" ".join(chunk) for chunk in chunks[:top_k]]


async def objective(trial, client):
    instruction = INSTRUCTIONS[trial.suggest_categorical("instruction", list(INSTRUCTIONS))]
    chunk_size = trial.suggest_int("chunk_size", 4, 60, log=True)
    top_k, temperature = trial.suggest_int("top_k", 1, 8), trial.suggest_float("temperature", 0, 1)
    subjects = random.Random(trial.number).sample(list(FACTS), len(FACTS))
    for subject in subjects:
        if subject in trial.case_values:  # An earlier attempt has paid for it.
            continue
        lines = instruction, *retrieve_chunks(subject, chunk_size, top_k), f"What is {subject}?"
        request = {"prompt": "\n".join(lines), "temperature": temperature}
        response = await client.post("/", json=request | {"id": f"{trial.number} {subject}"})
        if response.status_code == 429:
            raise RateLimitError
        reply = response.raise_for_status().json()
        trial.add_cost(reply["dollars"])
        trial.report_case(reply["text"] == FACTS[subject], subject)
        if trial.should_prune():
            raise tunekit.TrialPruned
    return statistics.fmean(trial.case_values.values())


async def main(dollars):
    study = tunekit.create_study(storage="service.db", direction="maximize", load_if_exists=True)
    async with httpx.AsyncClient(base_url=start_service(), timeout=30, trust_env=False) as client:
        await study.optimize_async(
            functools.partial(objective, client=client),
            n_jobs=50,
            total_cost=dollars,
            retry=(RateLimitError, httpx.TransportError),
        )
    print(study.summary())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dollars", type=float, default=10)
    asyncio.run(main(parser.parse_args().dollars))
