"""Who may ask, what they can reach, and the command's errors."""

import http.client
import json
import os
import re
import signal
import socket
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
from view.stage import store_run, viewing

from chalk.sdk import EVENTS
from chalk.testing import wait_until
from chalk_view.library import Library


def get(url, path, host=None):
    """`path` is sent as it is, with `~` for the secret."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    connection.request("GET", path.replace("~", address.path.strip("/")), headers={"Host": host or address.netloc})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def ask_for_run(url, **query):
    return get(url, "/~/run?" + urlencode({"file": EVENTS, "offset": 0} | query))


@pytest.mark.parametrize(
    "path", ["/", "/batches", "/guess/batches", "/~x/batches", "//batches", "/%ff/", "/~/../batches"]
)
def test_nothing_is_served_without_the_secret(served, path):
    assert get(served[1], path) == (403, "Open the address that `chalk view` printed.")


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("127.0.0.1", 200), ("rebound.example", 403), ("localhost.example:80", 403)],
)
def test_only_loopback_names_are_answered(served, host, status):
    assert get(served[1], "/~/batches", host)[0] == status


def test_no_request_leaves_the_runs(served, batch, tmp_path):
    url, outside = served[1], store_run(tmp_path, "outside", events=[{"type": "secret"}], score=1)
    inside = store_run(batch, "inside", score=1)
    (batch / "linked").symlink_to(outside)
    (batch.parent / f"{batch.name}-link").symlink_to(tmp_path)
    (inside / "events.1.jsonl").symlink_to(outside / EVENTS)
    (batch / "lure").mkdir()
    (batch / "lure" / EVENTS).symlink_to(outside / EVENTS)
    good = {"batch": batch.name, "run": inside.name}
    assert ask_for_run(url, **good)[0] == 200
    for change in (
        {"run": outside},
        {"run": "../" * 20 + str(outside)},
        {"run": "linked"},
        {"run": "lure"},
        {"run": "\0"},
        {"batch": tmp_path, "run": outside.name},
        {"batch": f"{batch.name}-link", "run": outside.name},
        {"batch": ".."},
        {"file": outside / EVENTS},
        {"file": "events.1.jsonl"},
        {"offset": -1},
    ):
        assert ask_for_run(url, **good | change)[0] == 404, change
    assert json.loads(ask_for_run(url, **good, offset="9" * 5000)[1])["lines"] == ""


def test_it_listens_on_loopback_alone_and_stops_at_ctrl_c(project):
    with project.start("view", ".", "--no-open") as process:
        try:
            port = urlsplit(process.stdout.readline()).port
            assert [tuple(each.laddr) for each in psutil.Process(process.pid).net_connections()] == [
                ("127.0.0.1", port)
            ]
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130


def test_the_browser_gets_the_secret_from_a_private_file(project, page):
    store_run(project.root / "runs/first", "easy", score=1)
    browser = project.write("browser", '#!/bin/sh\necho "$@" > asked.tmp; mv asked.tmp asked\n')
    browser.chmod(0o755)
    with viewing(project, "runs", env={"BROWSER": "./browser"}) as url:
        wait_until((project.root / "asked").exists)
        asked = (project.root / "asked").read_text().strip()
        assert urlsplit(url).path not in asked
        assert Path(urlsplit(asked).path).parent.stat().st_mode & 0o077 == 0
        page.goto(asked)
        page.wait_for_url(re.compile(re.escape(f"{url}#batch=first")))
    assert not Path(urlsplit(asked).path).parent.exists()


def test_another_programs_audit_file_hides_no_batch(project):
    store_run(project.root / "runs/first", "easy", score=1)
    project.write("runs/npm/audit.json", '{"vulnerabilities": {}}')
    project.chalk("view", "--output", file := project.root / "page.html")
    assert '"task": "easy"' in file.read_text()


def test_the_folder_is_listed_once_for_all_of_its_batches(tmp_path, monkeypatch):
    for number in range(5):
        store_run(tmp_path / f"batch-{number}", "easy", score=1)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    library = Library(tmp_path)
    assert [library.summary(each["id"])["mean"] for each in library.batches()] == [1] * 5
    assert listed.count(tmp_path) == 1


def test_errors_name_the_cause(project):
    assert "is not a folder" in project.chalk("view", "rnus", status=2).stderr
    assert "holds no runs" in project.chalk("view", ".", "--output", "page.html", status=2).stderr
    store_run(project.root / "runs/first", "easy", score=1)
    assert "Cannot write no/page.html" in project.chalk("view", "--output", "no/page.html", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in project.chalk("view", "--port", taken.getsockname()[1], status=2).stderr
    assert [each.name for each in project.root.iterdir()] == ["runs"]
