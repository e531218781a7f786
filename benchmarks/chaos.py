"""Inject random worker and server faults, then check that no result is lost or duplicated.

    python -m benchmarks.chaos pgbouncer --trial-timeout 60

Workers and their child processes receive SIGKILL, SIGSTOP or SIGTERM in random order. With a
database server, connections are also dropped and the server is killed (for pgbouncer, the pooler).
PostgreSQL also fails over to a lagging standby.
"""

import argparse
import multiprocessing
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

import tunekit
from tests.servers import SERVERS, PgBouncer, PostgreSQL, Standby


def compute_loss(trial: Any) -> float:
    return sum(trial.suggest_float(f"x{i}", -5, 5) ** 2 for i in range(3))


def objective(trial: tunekit.Trial) -> float:
    loss = compute_loss(trial)
    trial.set_user_attr("attempt", random.SystemRandom().getrandbits(60))
    time.sleep(0.05)
    return loss


def run_worker(
    storage: str, total_trials: int, trial_timeout: float | None, acknowledgement_path: Path
) -> None:
    from benchmarks.chaos import objective  # Pickle it under an importable module name.

    def acknowledge_trial(_: tunekit.Study, trial: tunekit.trial.FrozenTrial) -> None:
        if trial.value is not None:
            with acknowledgement_path.open("a") as file:
                file.write(f"{trial.user_attrs['attempt']}\n")

    tunekit.logging.set_verbosity(tunekit.logging.ERROR)
    study = tunekit.create_study(storage=storage, seed=0, load_if_exists=True)
    study.optimize(
        objective,
        total_trials=total_trials,
        trial_timeout=trial_timeout,
        callbacks=[acknowledge_trial],
    )


class Cluster:
    """The workers and the database server, with one method per fault type."""

    def __init__(self, args: argparse.Namespace, stack: ExitStack) -> None:
        temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.server = args.database in SERVERS and stack.enter_context(SERVERS[args.database]())
        self.storage = (
            self.server.create_database() if self.server else str(temporary_directory / "study.db")
        )
        self.acknowledgement_path = temporary_directory / "acknowledgements"
        self.rng, self.event_counts = random.Random(args.seed), Counter()
        self.acknowledgement_path.touch()
        self._args, self._stack = args, stack
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(
            ["tunekit.study", "tunekit.storages.rdb", "tunekit.samplers.gp.search"]
        )
        self.workers = [self._start_worker() for _ in range(args.workers)]
        stack.callback(lambda: [worker.kill() for worker in self.workers])

    def _start_worker(self) -> Any:
        arguments = (
            self.storage,
            self._args.trials,
            self._args.trial_timeout,
            self.acknowledgement_path,
        )
        worker = self._context.Process(target=run_worker, args=arguments)
        worker.start()
        return worker

    def count_acknowledged(self) -> int:
        return self.acknowledgement_path.read_text().count("\n")

    def wait_until_acknowledged(self, trial_count: float) -> None:
        while self.count_acknowledged() < trial_count and any(
            worker.is_alive() for worker in self.workers
        ):
            time.sleep(0.02)

    def _signal_process_tree(
        self, worker: Any, signal_number: int, max_delay_seconds: float = 0
    ) -> None:
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(worker.pid)
            processes = [root, *root.children(recursive=True)]
            for process in self.rng.sample(processes, len(processes)):
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal_number)
                time.sleep(self.rng.uniform(0, max_delay_seconds))

    def _replace_worker(self, signal_number: int, max_delay_seconds: float = 0) -> None:
        worker = self.workers.pop(self.rng.randrange(len(self.workers)))
        self.event_counts["crash"] += bool(worker.exitcode)
        self._signal_process_tree(worker, signal_number, max_delay_seconds)
        worker.join(30)
        self.event_counts["hang"] += worker.is_alive()
        self.workers.append(self._start_worker())

    def kill_worker(self) -> None:
        self._replace_worker(signal.SIGKILL)

    def terminate_worker(self) -> None:
        self._replace_worker(signal.SIGTERM, max_delay_seconds=0.2)

    def suspend_worker(self) -> None:
        self._signal_process_tree(worker := self.rng.choice(self.workers), signal.SIGSTOP)
        time.sleep(self.rng.uniform(0, 0.5))
        self._signal_process_tree(worker, signal.SIGCONT)

    def drop_connections(self) -> None:
        self.server.drop_connections()

    def restart_server(self) -> None:
        self.server.kill()
        self.server.start()

    def promote_standby(self) -> None:
        is_pooled = isinstance(self.server, PgBouncer)
        primary = self.server.backend if is_pooled else self.server
        standby = self._stack.enter_context(Standby(primary))
        standby.pause_replication()
        self.wait_until_acknowledged(self.count_acknowledged() + 20)
        standby.fail_over()
        if is_pooled:
            self.server.backend = standby
            self._stack.callback(primary.__exit__)
        else:
            self.server = standby
        # Commits missing from the standby exist only in the workers' replicas. Let the workers
        # write them back before the next fault kills one.
        self.wait_until_acknowledged(self.count_acknowledged() + 5 * len(self.workers))


def inject_faults(cluster: Cluster, args: argparse.Namespace) -> None:
    fault_types = ["kill_worker", "terminate_worker", "suspend_worker"]
    fault_types += ["drop_connections"] * bool(cluster.server)
    events = [fault_types[i % len(fault_types)] for i in range(args.events)]
    events += ["restart_server"] * args.restarts * bool(cluster.server)
    events += ["promote_standby"] * args.restarts * isinstance(cluster.server, PostgreSQL)
    # Trigger each event at a random trial count, so that all occur before the run ends.
    for trigger_count, event in sorted(
        (cluster.rng.uniform(0.02, 0.7) * args.trials, e) for e in events
    ):
        cluster.wait_until_acknowledged(trigger_count)
        time.sleep(cluster.rng.uniform(0, 0.02))
        is_late = cluster.count_acknowledged() > 0.85 * args.trials
        # Skip a late failover: workers that have exited cannot write back missing commits.
        if not (is_late and event == "promote_standby"):
            getattr(cluster, event)()
            cluster.event_counts[event] += 1
    for worker in cluster.workers:
        worker.join()
        cluster.event_counts["crash"] += worker.exitcode != 0


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("database", choices=["sqlite", *SERVERS])
    parser.add_argument("--trial-timeout", type=float)
    integer_defaults = {"workers": 8, "trials": 5000, "events": 80, "restarts": 2, "seed": 0}
    for name, default in integer_defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with ExitStack() as stack:
        start_time, cluster = time.monotonic(), Cluster(args, stack)
        inject_faults(cluster, args)
        trials = tunekit.load_study(storage=cluster.storage).trials
        acknowledged = set(map(int, cluster.acknowledgement_path.read_text().split()))
    event_counts = cluster.event_counts
    complete = [trial for trial in trials if trial.value is not None]
    attempt_ids = [trial.user_attrs["attempt"] for trial in complete]
    numbers = [trial.number for trial in complete]
    checks = {
        "no worker crashed or hung": not event_counts["crash"] and not event_counts["hang"],
        "complete trial numbers are contiguous": numbers == list(range(args.trials)),
        "every trial is complete": len(trials) == len(complete),
        "every acknowledged result is stored": acknowledged <= set(attempt_ids),
        "no result is stored twice": len(set(attempt_ids)) == len(attempt_ids),
        "every value matches its trial's params": all(
            trial.value == compute_loss(trial) for trial in complete
        ),
    }
    states = Counter(trial.state.name for trial in trials)
    elapsed_seconds = time.monotonic() - start_time
    print(f"{args.database}: {dict(+event_counts)}, {dict(states)}, {elapsed_seconds:.0f} s")
    for name, has_passed in checks.items():
        print("  ok  " if has_passed else "  FAILED", name)
    raise SystemExit(not all(checks.values()))


if __name__ == "__main__":
    main()
