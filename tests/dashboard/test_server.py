import json
import socket
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import sqlalchemy as sa

import tunekit
from tests.helpers import quadratic_objective, wait_for_output, wait_until
from tests.studies import run_study

CLI_SCRIPT = "import tunekit.cli; tunekit.cli.main()"


def send_get(url, query="", path="/", **headers):
    connection = HTTPConnection("127.0.0.1", urlsplit(url).port)
    connection.request("GET", f"{path}?{query}", headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def fetch_changes(url, seen=()):
    query = f"get=changes&study=s&seen={','.join(map(str, seen))}"
    return wait_until(lambda: "seen" in (body := json.loads(send_get(url, query)[1])) and body)


def test_update_contains_only_changed_trials(start_dashboard, path):
    study = run_study(quadratic_objective, 30, storage=path, study_name="s")
    first = fetch_changes(url := start_dashboard(path))
    assert first["cells"]["number"] == list(range(30))
    assert not fetch_changes(url, first["seen"])["cells"]
    study.discard(7)
    cells = wait_until(lambda: fetch_changes(url, first["seen"])["cells"])
    assert (cells["number"], cells["state"]) == ([7], ["DISCARDED"])
    tunekit.delete_study(storage=path, study_name="s")
    run_study(quadratic_objective, 1, storage=path, study_name="s")
    reset = wait_until(lambda: (body := fetch_changes(url, first["seen"]))["isReset"] and body)
    assert reset["cells"]["number"] == [0]


def test_loopback_rejects_foreign_host_header_and_allows_tunnel_and_path_prefix(
    start_dashboard, path
):
    run_study(quadratic_objective, 1, storage=path)
    url = start_dashboard(path)
    assert url.startswith("http://127.0.0.1:")
    for host in (
        "example.invalid",
        "localhost.example.invalid",
        "127.0.0.1.example.invalid:80",
        "",
    ):
        assert send_get(url, "get=studies", Host=host)[0] == 403
    for host in ("localhost:9", "[::1]:9", "127.0.0.1"):
        assert send_get(url, "get=studies", "/user/proxy/8080", Host=host)[0] == 200
    assert send_get(url, "get=changes")[0] == 400


@pytest.mark.parametrize("options", [["--host", "0.0.0.0"], ["--token"]])
def test_token_is_required_with_non_loopback_host_or_token_option(start_dashboard, path, options):
    run_study(quadratic_objective, 1, storage=path)
    url = start_dashboard(path, *options)
    assert [send_get(url, query)[0] for query in ("", "token=", "get=studies&token=%F0")] == [
        403
    ] * 3
    assert send_get(url, urlsplit(url).query, Host="proxy.invalid")[0] == 200


def test_database_from_released_version_is_not_modified(start_dashboard, spawn_released, path):
    script = "tunekit.create_study(storage=sys.argv[1], study_name='s').optimize(lambda t: 1, 3)"
    wait_for_output(spawn_released(script, path))
    before = Path(path).read_bytes()
    assert fetch_changes(start_dashboard(path))["overview"]["nTrials"] == 3
    assert Path(path).read_bytes() == before


def test_storage_password_is_masked_in_response(start_dashboard, get_server):
    url = sa.make_url(get_server("postgresql").create_database()).set(password="s3cret")
    run_study(
        quadratic_objective, 1, storage=(location := url.render_as_string(hide_password=False))
    )
    status, text = send_get(start_dashboard(location), "get=studies")
    assert status == 200
    assert "***" in text
    assert "s3cret" not in text


def test_startup_errors_print_one_line(spawn, path):
    assert "no such file" in wait_for_output(spawn(CLI_SCRIPT, "dashboard", path), 1)
    run_study(quadratic_objective, 1, storage=path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port_error = wait_for_output(
            spawn(CLI_SCRIPT, "dashboard", path, "--port", listener.getsockname()[1]), 1
        )
    import_error = wait_for_output(
        spawn(f"sys.modules['uvicorn'] = None; {CLI_SCRIPT}", "dashboard", path), 1
    )
    assert "already in use" in port_error
    assert ".[dashboard]" in import_error
    assert port_error.count("\n") == import_error.count("\n") == 1


def test_chunked_request_over_size_limit_is_rejected(start_dashboard, path):
    run_study(quadratic_objective, 1, storage=path, study_name="s")
    connection = HTTPConnection("127.0.0.1", urlsplit(start_dashboard(path)).port)
    connection.request("POST", "/?get=metrics&study=s", (b"0," * 500_000 for _ in range(17)))
    assert connection.getresponse().status == 413
