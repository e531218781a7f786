"""Run Ray Tune with tunekit's sampler."""

import sys

from ray import tune
from ray.tune.search.optuna import OptunaSearch
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier

from tunekit.integration import OptunaSampler


def train_model(config: dict[str, float]) -> None:
    X, y = load_digits(return_X_y=True)
    model = SGDClassifier(
        learning_rate="constant", eta0=config["rate"], alpha=config["alpha"], random_state=0
    )
    for _ in range(5):
        model.partial_fit(X[::2] / 16, y[::2], classes=range(10))
        tune.report({"accuracy": model.score(X[1::2] / 16, y[1::2])})


if __name__ == "__main__":
    tune_config = tune.TuneConfig(
        metric="accuracy",
        mode="max",
        search_alg=OptunaSearch(sampler=OptunaSampler(seed=0)),
        num_samples=int(sys.argv[1]) if sys.argv[1:] else 20,
        max_concurrent_trials=2,  # Each new trial should see most of the earlier results.
        reuse_actors=True,
    )
    space = {"rate": tune.loguniform(1e-5, 1), "alpha": tune.loguniform(1e-6, 1e-1)}
    results = tune.Tuner(train_model, param_space=space, tune_config=tune_config).fit()
    print("Best parameters:", results.get_best_result().config)
