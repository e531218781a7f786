"""`optimize_distributed`: rank 0 runs `Study.optimize`, and the other ranks follow its trials."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from tunekit.core.records import NO_ENTRIES
from tunekit.exceptions import DrawRejected
from tunekit.integration.distributed import runner as runner_module
from tunekit.integration.distributed.channel import Channel
from tunekit.integration.distributed.errors import wrap_error
from tunekit.integration.distributed.runner import GRACE_SECONDS, RankRunner
from tunekit.integration.distributed.trial import RemoteStudy
from tunekit.integration.scratch import create_scratch_study
from tunekit.running.signals import INTERRUPTS, handle_signals
from tunekit.study import Study
from tunekit.trial import Trial
from tunekit.trial.attempt import Attempt, AttemptStatus
from tunekit.trial.trial import get_attempt
from tunekit.utils.validation import require_number

#: At the end of a run, rank 0 waits this long for the other ranks to respond.
_RESPONSE_TIMEOUT_SECONDS = 2 * GRACE_SECONDS + 1


def optimize_distributed(
    create_study: Callable[[], Study], objective: Callable[[Trial], Any], **options: Any
) -> Study | None:
    """Run each trial in all the ranks of a `torchrun` job. Every rank must call this.

    All ranks get the same parameter values, `directory` and pruning decisions. The result, reports
    and attributes are those of rank 0. An exception in any rank ends the trial in all ranks.
    The default process group is initialised if necessary.

    Args:
        create_study: A function that creates or loads the study. Only rank 0 calls it.
        objective: The objective, which every rank calls for each trial.
        **options: The arguments of `Study.optimize`, except `n_jobs` and `executor`.

    Returns:
        The study in rank 0, and None in the other ranks.

    Raises:
        Exception: Any exception that `Study.optimize` raises. It is raised in all ranks.
    """
    for name, function in {"create_study": create_study, "objective": objective}.items():
        if not callable(function):
            raise TypeError(f"{name} must be a function; got {name}={function!r:.80}.")
    for name in sorted(options.keys() & {"n_jobs", "executor"}):
        raise ValueError(
            f"optimize_distributed runs one trial at a time; got {name}={options[name]!r}. "
            "For parallel trials, start several torchrun jobs on the same storage."
        )
    trial_timeout = options.pop("trial_timeout", None)
    require_number("trial_timeout", trial_timeout, 0.001, optional=True)
    from tunekit.integration.distributed.process_group import ProcessGroups

    groups = ProcessGroups()
    runner, channel = RankRunner(groups, objective, trial_timeout), groups.channel
    with handle_signals(), runner.run_watchdog():
        if channel.rank:
            _follow_trials(runner, channel)
            return None
        outer_error = sys.exception()
        try:
            if not isinstance(study := create_study(), Study):
                raise TypeError(f"create_study must return a tunekit study; got {study!r:.80}.")
            catch = options.pop("catch", ())
            catch = *(catch if isinstance(catch, Iterable) else [catch]), runner_module.TimeoutError
            study.optimize(partial(_lead_trial, runner, channel), catch=catch, **options)
        finally:
            _stop_followers(channel, None if sys.exception() is outer_error else sys.exception())
        return study


def _lead_trial(runner: RankRunner, channel: Channel, trial: Trial) -> Any:
    attempt = get_attempt(trial)
    record = attempt.to_record()._replace(directory="", rejections=(), metrics=NO_ENTRIES)
    channel.send_message(f"{runner.attempt_count}/start", record)
    try:
        result, error = runner.run_attempt(trial.study, attempt)
    except INTERRUPTS:
        # torchrun sends SIGTERM when a rank dies. Count that as a worker's death, so that a trial
        # that always kills a rank fails eventually instead of blocking every resume.
        messages = runner.messages
        if messages and not channel.wait_until(messages.have_all_ended, _RESPONSE_TIMEOUT_SECONDS):
            attempt.saves.flush()
            attempt.handle.recovery.requeue_trials([attempt.to_record()], {})
        raise
    if isinstance(error, DrawRejected) and attempt.status is not AttemptStatus.RESTARTING:
        trial.require(False)  # Only another rank rejected the values.
    if error is not None:
        raise error
    return result


def _stop_followers(channel: Channel, error: BaseException | None) -> None:
    with suppress(RuntimeError):  # If the store is unreachable, the other ranks see that too.
        channel.send_message("stop", None if error is None else wrap_error(error, 0))
        # This process may host the store, which must outlive the other ranks' last read.
        keys = [f"stopped/{rank}" for rank in channel.ranks]
        channel.send_message(keys[0], True)
        channel.wait_until(lambda: channel.has_messages(*keys), GRACE_SECONDS)


def _follow_trials(runner: RankRunner, channel: Channel) -> None:
    handle = create_scratch_study().handle
    try:
        while True:
            start_key = f"{runner.attempt_count}/start"
            channel.wait_until(partial(channel.has_any_message, start_key, "stop"))
            if channel.has_messages("stop"):
                break
            attempt = Attempt(handle, channel.find_message(start_key))
            runner.run_attempt(RemoteStudy(), attempt)
            attempt.saves.mark_saved()  # Only rank 0 stores the trial.
        if (error := channel.find_message("stop")) is not None:
            raise error
    finally:
        with suppress(RuntimeError):
            channel.send_message(f"stopped/{channel.rank}", True)
