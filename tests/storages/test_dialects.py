"""Transient errors are retried, and permanent errors are raised immediately."""

import logging
import threading
import time
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

import tunekit
from tests.helpers import get_states, quadratic_objective
from tunekit.exceptions import StorageError
from tunekit.storages import dialects, watchdog


@contextmanager
def call_after_delay(seconds, function):
    timer = threading.Timer(seconds, function)
    timer.start()
    yield
    timer.join()


@contextmanager
def hold_study_lock(seconds, url):
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        connection.execute(sa.text("SELECT * FROM tunekit_studies FOR UPDATE"))
        with call_after_delay(seconds, connection.rollback):
            yield


def test_pgbouncer_needs_no_options_and_leaks_no_settings(get_server):
    pooler = get_server("pgbouncer")
    url = pooler.create_database()
    tunekit.create_study(storage=url, sampler=tunekit.samplers.RandomSampler())
    for study in [tunekit.load_study(storage=url) for _ in range(3)] * 2:
        study.optimize(quadratic_objective, n_trials=10)
    assert get_states(study) == ["COMPLETE"] * 60
    assert pooler.execute("SHOW idle_in_transaction_session_timeout", url) == [("0",)]


@pytest.mark.parametrize("name", ["postgresql", "psycopg2"])
@pytest.mark.parametrize("setting", ["statement_timeout", "lock_timeout"])
def test_postgresql_timeouts_are_retried(get_server, name, setting):
    url = get_server(name).create_database()
    study = tunekit.create_study(storage=url)
    get_server(name).execute(f"ALTER DATABASE {sa.make_url(url).database} SET {setting} = 200")
    study.close()
    with hold_study_lock(1, url):
        assert study.tell(study.ask(), 1).value == 1


@pytest.mark.parametrize("name", ["postgresql", "psycopg2"])
def test_postgresql_read_only_errors_are_retried(get_server, name):
    server = get_server(name)
    study = tunekit.create_study(storage=(url := server.create_database()))
    setting = f"ALTER DATABASE {sa.make_url(url).database} SET default_transaction_read_only ="
    server.execute(f"{setting} on")
    study.close()
    with call_after_delay(1, lambda: server.execute(f"{setting} off")):
        assert study.tell(study.ask(), 1).value == 1


@pytest.mark.parametrize(
    ("name", "fault_sql", "reset_sql"),
    [
        ("mariadb", "SET GLOBAL read_only = 1", "SET GLOBAL read_only = 0"),
        ("mysql", "SET GLOBAL read_only = 1", "SET GLOBAL read_only = 0"),
        ("mariadb", "SET GLOBAL max_statement_time = 0.2", "SET GLOBAL max_statement_time = 0"),
        ("mysql", "SET GLOBAL max_execution_time = 200", "SET GLOBAL max_execution_time = 0"),
        *(
            (name, *(f"ALTER USER worker WITH MAX_QUERIES_PER_HOUR {n}" for n in (1, 0)))
            for name in ("mariadb", "mysql")
        ),
    ],
)
def test_mysql_transient_errors_are_retried(get_server, name, fault_sql, reset_sql):
    server = get_server(name)
    url = server.create_database()
    server.execute("CREATE USER IF NOT EXISTS worker IDENTIFIED BY 'secret'")
    server.execute(f"GRANT ALL ON {sa.make_url(url).database}.* TO worker")
    study = tunekit.create_study(storage=url.replace("root@", "worker:secret@"))
    study.close()
    with hold_study_lock(1, url):
        server.execute(fault_sql)
        with call_after_delay(1.5, lambda: server.execute(reset_sql)):
            assert study.tell(study.ask(), 1).value == 1


def test_keep_alive_prevents_idle_timeout_during_slow_sampler(server, monkeypatch):
    class SlowSampler(tunekit.samplers.RandomSampler):
        def assign(self, queued, history):
            calls.append(time.sleep(2))
            return {}

    monkeypatch.setattr(dialects, "IDLE_TRANSACTION_SECONDS", 1)
    monkeypatch.setattr(watchdog, "_KEEP_ALIVE_INTERVAL_SECONDS", 0.1)
    calls = []
    tunekit.create_study(storage=server.create_database(), sampler=SlowSampler()).ask()
    assert len(calls) == 1


def test_trial_at_documented_size_limits_is_stored(database):
    def objective(trial):
        trial.set_user_attr("text", "é" * 1_100_000)
        for step in range(250_000):
            trial.report(-1.2345678901234567e-100, 2**61 + step)
        return 1

    study = tunekit.create_study(storage=database)
    study.enqueue_trial({}, user_attrs={"quotes": "'" * 100_000})
    study.optimize(objective, n_trials=1)
    assert tunekit.load_study(storage=database).trials == study.trials


@pytest.mark.parametrize("name", ["mariadb", "mysql"])
def test_oversized_packet_is_not_retried(get_server, name, caplog):
    server = get_server(name)
    [(original_limit,)] = server.execute("SELECT @@max_allowed_packet")
    server.execute("SET GLOBAL max_allowed_packet = 1048576")
    try:
        study = tunekit.create_study(storage=server.create_database())
        with caplog.at_level(logging.WARNING), pytest.raises(StorageError, match="allowed_packet"):
            study.set_user_attr("large", "x" * 3_000_000)
    finally:
        server.execute(f"SET GLOBAL max_allowed_packet = {original_limit}")
    assert f"Waiting for {study._repository.storage}" not in caplog.text


@pytest.mark.parametrize("name", ["postgresql", "psycopg2"])
def test_sql_ascii_database_round_trips_unicode(get_server, name):
    server = get_server(name)
    server.execute("CREATE DATABASE in_ascii ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    study = tunekit.create_study(storage=server.get_url("in_ascii"), study_name="größe 🎉")
    study.optimize(lambda trial: len(trial.suggest_categorical("ü", ["é"])), n_trials=1)
    assert tunekit.load_study(storage=server.get_url("in_ascii")).best_params == {"ü": "é"}


def test_galera_not_ready_error_is_retried(get_server):
    server = get_server("mariadb")
    study = tunekit.create_study(storage=(url := server.create_database()))
    trigger = """CREATE TRIGGER not_ready BEFORE INSERT ON tunekit_trials FOR EACH ROW
        SIGNAL SQLSTATE '08S01' SET MYSQL_ERRNO = 1047, MESSAGE_TEXT = 'WSREP is not ready'"""
    server.execute(trigger, url)
    threading.Timer(0.5, server.execute, ["DROP TRIGGER not_ready", url]).start()
    assert study.tell(study.ask(), 1).value == 1
