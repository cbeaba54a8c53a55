import json
import subprocess
import sys
import threading

from tests.support.samples import audit_json
from tests.support.site import egarsa


def test_gaps_are_success_and_failed_frames_are_not(site):
    site.photo(25)
    site.server.auditor = lambda image: ("Sorry.", None)
    failed = egarsa(*site.command())
    assert failed.returncode == 1 and "1 frame(s) failed" in failed.stderr
    site.server.auditor = lambda image: (audit_json(), None)
    finished = egarsa(*site.command())
    assert finished.returncode == 0 and "1 audited, 5 no imagery" in finished.stdout


def test_bad_input_is_a_sentence_and_changes_nothing(site):
    done = egarsa(*site.command("[red]nowhere"))
    assert done.returncode == 2 and done.stderr.startswith("Error: The imagery [red]nowhere is not")
    assert list(site.folder.iterdir()) == [site.roads]


def test_closing_stdin_cancels_a_json_lines_run(site):
    for east in range(25, 300, 50):
        site.photo(east)
    asked, closed = threading.Event(), threading.Event()

    def hold(image):
        asked.set()
        closed.wait(60)
        return audit_json(), None

    site.server.auditor = hold
    command = [sys.executable, "-m", "egarsa", "--json-lines", *site.command(), "--batch-size", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:
        assert asked.wait(60)
        engine.stdin.close()
        closed.set()
        events = [json.loads(line) for line in engine.stdout]
    assert engine.returncode == 1 and events[-1]["message"].startswith("Cancelled")
    assert {event["event"] for event in events} == {"started", "progress", "warning", "written", "error"}
    statuses = site.column("frames", "status")
    assert (statuses[1], statuses[-1]) == ("audited", "pending")
