"""A Hydra program. With --multirun, tunekit tunes it. After Ctrl-C, a rerun resumes the sweep."""

import hydra
from omegaconf import DictConfig
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC


@hydra.main(config_path=".", config_name="with_hydra")
def compute_accuracy(config: DictConfig) -> float:
    X, y = load_digits(return_X_y=True)
    return float(cross_val_score(SVC(**config.model), X / 16, y, cv=2).mean())


if __name__ == "__main__":
    compute_accuracy()
