"""Pruning callback for the Hugging Face Transformers `Trainer`."""

import math
from typing import Any

from tunekit.integration.distributed.trial import DistributedTrial
from tunekit.integration.reporter import Reporter, explain_missing_import
from tunekit.trial import BaseTrial

with explain_missing_import("Transformers", "transformers"):
    from transformers import TrainerCallback

_IGNORED_SUFFIXES = "epoch", "_runtime", "_per_second", "_preparation_time"


class TransformersPruningCallback(TrainerCallback):  # type: ignore[misc]
    """Reports each evaluation and raises `TrialPruned` when the trial should be pruned.

    Only evaluations during training are reported. The step is the epoch with
    `eval_strategy="epoch"`, and the optimiser step otherwise.
    With several processes, run the study with `optimize_distributed`.

    Args:
        trial: The current trial.
        metric: The metric name, such as "eval_loss". The "eval_" prefix is optional.
    """

    def __init__(self, trial: BaseTrial, metric: str) -> None:
        self._reporter = Reporter(trial, f"eval_{metric.removeprefix('eval_')}", "The Trainer")
        self._is_training = self._is_new_run = False
        #: Evaluation sets arrive in separate calls, so a step's metrics are buffered.
        self._metrics: dict[str, Any] = {}
        self._step = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.eval_strategy == "no":
            raise ValueError('eval_strategy must be "epoch" or "steps"; got eval_strategy="no".')
        if args.world_size > 1 and not isinstance(self._reporter.trial, DistributedTrial):
            raise ValueError(
                "Pruning requires a single process, or a trial from optimize_distributed; "
                f"got world_size={args.world_size}."
            )
        self._is_training, self._metrics = True, {}
        self._is_new_run = not state.global_step
        name = self._reporter.monitor.removeprefix("eval_")
        if name == (args.metric_for_best_model or "").removeprefix("eval_"):
            self._reporter.declare_direction(args.greater_is_better)
        elif name.endswith("loss"):
            self._reporter.declare_direction(is_higher_better=False)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **_: Any) -> None:
        if self._is_training and state.global_step:  # Skip the evaluation before training.
            self._metrics |= {n: v for n, v in metrics.items() if not n.endswith(_IGNORED_SUFFIXES)}
            is_per_epoch = args.eval_strategy == "epoch"
            self._step = math.ceil(state.epoch - 1e-9) if is_per_epoch else state.global_step

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if metrics := self._metrics:
            self._metrics = {}
            self._reporter.report_or_raise(metrics, self._step)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._is_training = False
        if self._metrics:
            self._reporter.report_metrics(self._metrics, self._step, may_prune=False)
        if self._is_new_run:
            self._reporter.require_metric()
