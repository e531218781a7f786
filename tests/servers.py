"""Temporary database servers on loopback, for the tests and the benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import sqlalchemy as sa

from tunekit.repository import is_process_alive


class ServerNotInstalledError(Exception):
    pass


class Server:
    package: str
    user: str
    admin_database: str
    scheme: str

    def __init__(self, is_durable=True):
        #: Whether writes are flushed to the disk. Without that, they still survive a killed server.
        self.is_durable = is_durable

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="tunekit-server-"))
        # Neither server will run as root.
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        self._user_options = {"user": "nobody", "cwd": self.directory} if is_root else {}
        if is_root:
            shutil.chown(self.directory, "nobody")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        try:
            self.install()
            self.start()
        except BaseException:
            shutil.rmtree(self.directory)
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def install(self):
        subprocess.run(
            self.get_install_command(), check=True, capture_output=True, **self._user_options
        )

    def find_program(self, name):
        directories = [
            *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
            "/usr/sbin",
        ]
        found = shutil.which(
            name, path=os.pathsep.join([*map(str, directories), os.environ["PATH"]])
        )
        if found is None:
            raise ServerNotInstalledError(f"needs the server from the package {self.package}")
        return found

    def start(self):
        log = self.directory / "log"
        with log.open("a") as output:
            self._process = subprocess.Popen(
                self.get_start_command(), stdout=output, stderr=output, **self._user_options
            )
        deadline = time.monotonic() + 60
        while True:
            try:
                return self.execute("SELECT 1")
            except sa.exc.OperationalError:
                if time.monotonic() > deadline or self._process.poll() is not None:
                    raise RuntimeError(log.read_text()) from None
                time.sleep(0.1)

    def kill(self):
        """Kill the server and its children with SIGKILL."""
        if self._process.poll() is not None:
            return
        self._process.send_signal(signal.SIGSTOP)  # Prevent further forks.
        children = psutil.Process(self._process.pid).children(recursive=True)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self._process.kill()
        self._process.wait()
        while any(is_process_alive(child.pid) for child in children):
            time.sleep(0.02)

    def get_url(self, database):
        return f"{self.scheme}://{self.user}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        name = f"db_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self.get_url(name)

    def execute(self, statement, url=None):
        options = {"isolation_level": "AUTOCOMMIT", "poolclass": sa.NullPool}
        with sa.create_engine(
            url or self.get_url(self.admin_database), **options
        ).connect() as connection:
            result = connection.execute(sa.text(statement))
            return result.all() if result.returns_rows else None


class PostgreSQL(Server):
    package, user, admin_database, scheme = "postgresql", "tuner", "postgres", "postgresql+psycopg"

    def get_install_command(self):
        options = ["--auth=trust", "--no-sync", "--locale=C", "-E", "UTF8", "-U", self.user]
        return [self.find_program("initdb"), *options, self.directory / "data"]

    def get_start_command(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        options = ["-N", "200", "-c", f"fsync={self.is_durable}"]
        return [self.find_program("postgres"), "-D", self.directory / "data", *address, *options]

    def drop_connections(self):
        self.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname LIKE 'db_%'"
        )


class Psycopg2(PostgreSQL):
    scheme = "postgresql+psycopg2"


class Standby(PostgreSQL):
    """A streaming replica of `primary`, which can lag and then be promoted."""

    def __init__(self, primary):
        super().__init__()
        self.primary = primary

    def get_install_command(self):
        source = ["-h", "127.0.0.1", "-p", str(self.primary.port), "-U", self.user]
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        return [
            self.find_program("pg_basebackup"),
            *source,
            *options,
            "-D",
            self.directory / "data",
        ]

    def pause_replication(self):
        """Wait for replication to catch up, then stop it."""
        [(position,)] = self.primary.execute("SELECT pg_current_wal_lsn()::text")
        while not self.execute(f"SELECT pg_last_wal_replay_lsn() >= '{position}'")[0][0]:
            time.sleep(0.02)
        self.execute("ALTER SYSTEM SET primary_conninfo = ''")
        self.execute("SELECT pg_reload_conf()")
        while self.execute("SELECT pid FROM pg_stat_wal_receiver"):
            time.sleep(0.02)

    def fail_over(self):
        """Kill the primary, restart read-only on its port, and promote after one second."""
        self.primary.kill()
        self.kill()
        self.port = self.primary.port
        self.start()
        time.sleep(1)
        self.execute("SELECT pg_promote()")


class PgBouncer(PostgreSQL):
    """Transaction pooling, in front of a server of its own."""

    package = "pgbouncer"

    def install(self):
        self.find_program("pgbouncer")
        self.backend = PostgreSQL(self.is_durable).__enter__()
        (self.directory / "users").write_text(f'"{self.user}" ""')
        (self.directory / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.backend.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            f"unix_socket_dir =\nauth_type = trust\nauth_file = {self.directory}/users\n"
            "pool_mode = transaction\ndefault_pool_size = 4\nmax_client_conn = 1200\n"
            "server_login_retry = 1\nserver_idle_timeout = 5\n"
        )

    def get_start_command(self):
        return [self.find_program("pgbouncer"), self.directory / "ini"]

    def __exit__(self, *_):
        super().__exit__()
        self.backend.__exit__()


class MariaDB(Server):
    package, user, admin_database, scheme = "mariadb-server", "root", "mysql", "mysql+pymysql"

    def get_install_command(self):
        options = [f"--datadir={self.directory}/data", "--auth-root-authentication-method=normal"]
        return [
            self.find_program("mariadb-install-db"),
            "--no-defaults",
            *options,
            "--skip-test-db",
        ]

    def get_start_command(self):
        files = [f"--datadir={self.directory}/data", f"--socket={self.directory}/socket"]
        address = ["--bind-address=127.0.0.1", f"--port={self.port}"]
        options = [] if self.is_durable else ["--innodb-flush-log-at-trx-commit=2"]
        return [self.find_program("mariadbd"), "--no-defaults", *files, *address, *options]

    def drop_connections(self):
        query = "SELECT id FROM information_schema.processlist WHERE db LIKE 'db\\_%'"
        for (connection,) in self.execute(query):
            with suppress(sa.exc.OperationalError):  # It may have closed by itself since.
                self.execute(f"KILL {connection}")


class MySQL(MariaDB):
    def find_program(self, name):
        # MariaDB's package takes the name mysqld.
        if "MYSQLD" not in os.environ:
            raise ServerNotInstalledError("needs MYSQLD to be the path of MySQL 8's server")
        return os.environ["MYSQLD"]

    def get_install_command(self):
        options = ["--initialize-insecure", f"--datadir={self.directory}/data"]
        return [self.find_program("mysqld"), "--no-defaults", *options]

    def get_start_command(self):
        return [
            *super().get_start_command(),
            "--mysqlx=OFF",
            "--skip-log-bin",
            "--skip-performance-schema",
        ]


SERVERS = {
    "postgresql": PostgreSQL,
    "psycopg2": Psycopg2,
    "pgbouncer": PgBouncer,
    "mariadb": MariaDB,
    "mysql": MySQL,
}
