"""Queues that the scheduler refuses are not written, or do not stay in its ConfigMap."""

import json
from datetime import timedelta

import pytest
import requests
from django.db.models import F

from tests.cli.test_commands import run
from tests.delivery.cluster import ADMIN, CONFIGS, as_text, publish, queues
from tests.delivery.stand_in import BAD_ACL, NEWER_KEY, VERDICTS, StandIn
from tests.delivery.test_scheduler import publish_unchecked
from tests.delivery.test_writing import edit_between_read_and_write
from tests.support import peers
from tests.support.browser import assert_accessible
from tests.support.processes import eventually
from ykconsole.backup import preparing
from ykconsole.clients.yunikorn import SchedulerClient
from ykconsole.delivery import confirming, drift, putting_back, refusals, targets
from ykconsole.delivery.models import LoadReport, QueueAttempt, QueueCopy, Target
from ykconsole.engine.queues.text import BUILT_IN

WORDS = f"field {NEWER_KEY} not found"
PUT_BACK = "has put back the last queues that it loaded"


def with_newer_key(*names):
    config = queues(*names)
    config["partitions"][0]["preemption"] = {NEWER_KEY: True}
    return config


def step(cluster):
    """One run of each of the worker's tasks. Returns the status of the queues."""
    cluster.deliver()
    confirming.confirm_scheduler(cluster.scheduler)
    return cluster.targets()["queues"]


def let_pass(seconds):
    earlier = timedelta(seconds=seconds)
    Target.objects.update(changed_at=F("changed_at") - earlier)
    LoadReport.objects.update(
        checked_at=F("checked_at") - earlier, unchanged_since=F("unchanged_since") - earlier
    )
    QueueAttempt.objects.update(asked_at=F("asked_at") - earlier)


def run_for(cluster, seconds):
    """Run the worker before and after this much time, and return the status of the queues."""
    step(cluster)
    let_pass(seconds)
    confirming.confirm_scheduler(cluster.scheduler)
    return step(cluster)


def live_text(cluster):
    return cluster.read(CONFIGS)["data"]["queues.yaml"]


@pytest.fixture
def stand_in(cluster):
    stand_in = StandIn(cluster)
    cluster.scheduler = SchedulerClient(stand_in.url)
    yield stand_in
    stand_in.close()


@pytest.fixture
def good(cluster, stand_in):
    """The ConfigMap with revision 1, which the scheduler has loaded."""
    publish(scheduler=queues("a"))
    assert run_for(cluster, 1).state == "loaded"
    return cluster.read(CONFIGS)


@pytest.fixture
def not_loading(cluster, good):
    """The ConfigMap with revision 2, which passed validation and has just been refused on the reload."""
    publish_unchecked(queues("b", submitacl=BAD_ACL))
    found = run_for(cluster, 5)
    assert (found.state, found.stuck, cluster.live_queues()) == ("written", True, ["b"])
    return cluster.read(CONFIGS)


class TestValidation:
    def test_refused_queues_are_not_written_and_everything_says_why(self, cluster, good, api_as, client):
        publish(scheduler=with_newer_key("b"))
        step(cluster)
        assert (cluster.read(CONFIGS), cluster.live_revision()) == (good, 2)
        found = api_as("viewer").get("/api/v1/status").json()["targets"][1]
        assert (found["state"], found["stuck"], found["refused"]) == ("saved", True, True)
        assert WORDS in found["cause"]
        assert WORDS in run("rollback", 2, "--wait", status=1).stderr
        assert {
            'ykconsole_delivery_refused{target="queues"} 1.0',
            'ykconsole_delivery_state{state="saved",target="queues"} 1.0',
        } <= set(client.get("/metrics", headers={"Host": "localhost"}).text.splitlines())

        publish(scheduler=queues("c"))
        found = step(cluster)
        assert (found.state, found.refused, cluster.live_queues()) == ("loaded", False, ["c"])

    def test_its_words_stay_short_plain_text(self, cluster, stand_in, good, page_as):
        from playwright.sync_api import expect

        markup = "<img src=x onerror=alert(1)>"
        stand_in.verdict = 200, {"allowed": False, "reason": f"{markup}\n\0{'line 9: wrong ' * 9000}"}
        publish(scheduler=queues("b"))
        assert len(step(cluster).cause) < 1100
        page = page_as("viewer")
        for path in "/", "/delivery/":
            page.goto(path)
            expect(page.get_by_text(f"It says: {markup} ?line 9").first).to_be_visible()
        assert_accessible(page)

    def test_it_is_asked_again_now_and_then_so_an_upgrade_clears_it(self, cluster, stand_in, good):
        publish(scheduler=with_newer_key("b"))
        stand_in.validated.clear()
        step(cluster)
        stand_in.is_old = False
        assert step(cluster).refused
        assert run_for(cluster, 20).state == "loaded"
        assert stand_in.validated == [live_text(cluster)] * 2

    def test_a_refusal_stands_while_the_scheduler_restarts(self, cluster, stand_in, good):
        publish(scheduler=with_newer_key("b"))
        step(cluster)
        stand_in.is_up = False
        assert WORDS in run_for(cluster, 600).cause
        publish(scheduler=with_newer_key("b"), routing={"enabled": True})
        assert WORDS in run_for(cluster, 600).cause
        assert cluster.read(CONFIGS) == good

    def test_new_queues_wait_for_a_restart_but_not_for_ever(self, cluster, stand_in, good):
        stand_in.is_up = False
        publish(scheduler=queues("b"))
        found = step(cluster)
        assert (found.state, found.stuck, cluster.read(CONFIGS)) == ("saved", False, good)
        assert "waiting up to 30 s for the scheduler" in found.cause
        found = run_for(cluster, 31)
        assert (found.state, cluster.live_queues()) == ("written", ["b"])
        assert "roll back" in found.cause

    def test_a_rollback_does_not_wait(self, cluster, stand_in, good):
        publish(scheduler=queues("b"))
        step(cluster)
        stand_in.is_up = False
        publish(scheduler=queues("a"))
        assert (step(cluster).state, cluster.live_queues()) == ("written", ["a"])

    @pytest.mark.parametrize("verdict", [(405, {"message": "GET only"}), (200, {}), (200, "yes")])
    def test_a_reply_that_is_no_verdict_counts_as_no_answer(
        self, cluster, stand_in, good, monkeypatch, verdict
    ):
        stand_in.verdict = verdict
        publish(scheduler=queues("b"))
        found = step(cluster)
        assert (found.state, found.refused, cluster.read(CONFIGS)) == ("saved", False, good)
        monkeypatch.setattr(refusals, "RESTART_TIME", timedelta())
        assert step(cluster).state == "loaded"

    def test_a_deleted_configmap_gets_the_last_loaded_revision(self, cluster, good):
        publish(scheduler=with_newer_key("b"))
        step(cluster)
        cluster.remove(CONFIGS)
        assert step(cluster).refused
        assert cluster.read(CONFIGS)["data"] == good["data"]

    def test_what_refilled_a_deleted_configmap_is_not_drift(self, cluster, stand_in, good):
        stand_in.is_watching = False
        publish(scheduler=queues("unseen"))
        step(cluster)
        publish(scheduler=with_newer_key("b"))
        cluster.remove(CONFIGS)
        assert (step(cluster).state, cluster.live_queues()) == ("saved", ["a"])
        publish(scheduler=queues("c"))
        assert (step(cluster).state, cluster.live_queues()) == ("written", ["c"])


class TestPuttingBack:
    def test_the_same_text_from_somebody_else_is_drift(self, cluster, stand_in, good, not_loading):
        assert run_for(cluster, 20).refused
        stand_in.is_watching = False
        publish(scheduler=queues("c"))
        assert step(cluster).state == "written"
        cluster.put(CONFIGS, good["data"])
        assert (step(cluster).state, cluster.live_queues()) == ("drift", ["a"])

    def test_it_is_not_drift_after_a_restore(self, cluster, not_loading):
        assert run_for(cluster, 20).refused
        preparing._discard_outdated_state()
        assert (step(cluster).refused, drift.drifts()) == (True, [])
        publish(scheduler=queues("c"))
        assert (step(cluster).state, cluster.live_queues()) == ("loaded", ["c"])

    def test_it_happens_once_and_is_not_drift(self, cluster, good, not_loading):
        found = run_for(cluster, 20)
        assert (found.state, found.stuck, found.refused) == ("saved", True, True)
        assert PUT_BACK in found.cause
        restored = cluster.read(CONFIGS)
        assert live_text(cluster) == good["data"]["queues.yaml"]
        assert run_for(cluster, 600).cause == found.cause
        assert (cluster.read(CONFIGS), drift.drifts()) == (restored, [])

        publish(scheduler=queues("c"))
        assert (step(cluster).state, cluster.live_queues()) == ("loaded", ["c"])

    def test_a_later_revision_tries_the_same_queues_again(self, cluster, stand_in, not_loading):
        assert run_for(cluster, 20).refused
        stand_in.refuses_acl = False
        publish_unchecked(queues("b", submitacl=BAD_ACL), routing={"enabled": True})
        assert (step(cluster).state, cluster.live_queues()) == ("loaded", ["b"])

    def test_a_text_from_no_revision_is_drift_only_after_it_was_replaced(self, cluster, stand_in):
        theirs = as_text(queues("theirs"))
        cluster.put(CONFIGS, {"queues.yaml": theirs})
        publish_unchecked(queues("b", submitacl=BAD_ACL))
        step(cluster)
        drift.overwrite("queues", cluster.drift("queues").seen, ADMIN)
        assert (run_for(cluster, 20).state, live_text(cluster)) == ("saved", theirs)
        publish(scheduler=queues("c"))
        assert run_for(cluster, 1).state == "loaded"
        cluster.put(CONFIGS, {"queues.yaml": theirs})
        assert step(cluster).state == "drift"

    def test_the_built_in_queues_are_put_back_too(self, cluster, stand_in):
        publish_unchecked(queues("b", submitacl=BAD_ACL))
        assert (run_for(cluster, 20).state, live_text(cluster)) == ("saved", BUILT_IN)

    def test_many_refused_texts_do_not_push_out_the_loaded_one(self, cluster, good):
        for number in range(putting_back.RECENT_COPIES + 2):
            publish_unchecked(queues(f"q{number}", submitacl=BAD_ACL))
            cluster.deliver()
        assert QueueCopy.objects.count() == putting_back.RECENT_COPIES + 1
        assert run_for(cluster, 20).refused
        assert live_text(cluster) == good["data"]["queues.yaml"]

    def test_it_happens_behind_a_newer_revision_that_is_not_written(self, cluster, not_loading):
        publish(scheduler=with_newer_key("c"))
        assert WORDS in run_for(cluster, 20).cause
        assert cluster.live_queues() == ["a"]

    def test_an_unchecked_write_gets_the_schedulers_words_and_waits_for_an_upgrade(
        self, cluster, stand_in, good
    ):
        stand_in.is_up = False
        publish(scheduler=with_newer_key("b"))
        assert run_for(cluster, 31).state == "written"
        stand_in.is_up = True
        found = run_for(cluster, 20)
        assert (WORDS in found.cause, PUT_BACK in found.cause, cluster.live_queues()) == (True, True, ["a"])
        stand_in.is_old = False
        assert (run_for(cluster, 20).state, cluster.live_queues()) == ("loaded", ["b"])

    def test_a_scheduler_that_goes_down_after_refusing_gets_it_at_once(self, cluster, stand_in, not_loading):
        stand_in.is_up = False
        assert run_for(cluster, 0).refused
        assert cluster.live_queues() == ["a"]

    @pytest.mark.parametrize("was_written", [False, True])
    def test_a_worker_that_dies_in_the_middle(self, cluster, not_loading, monkeypatch, was_written):
        write = targets._write_keys

        def die(*arguments):
            if was_written:
                write(*arguments)
            raise SystemExit

        monkeypatch.setattr(targets, "_write_keys", die)
        with pytest.raises(SystemExit):
            run_for(cluster, 20)
        monkeypatch.undo()
        assert PUT_BACK in step(cluster).cause
        restored = cluster.read(CONFIGS)
        assert run_for(cluster, 600).state == "saved"
        assert (cluster.read(CONFIGS), cluster.live_queues()) == (restored, ["a"])


class TestLeavingAlone:
    def test_a_write_that_the_scheduler_has_not_seen(self, cluster, stand_in, good):
        stand_in.is_watching = False
        publish(scheduler=queues("b"))
        assert (run_for(cluster, 600).state, cluster.live_queues()) == ("written", ["b"])
        stand_in.is_watching = True
        assert step(cluster).state == "loaded"

    def test_a_text_that_was_loaded_after_the_last_report(self, cluster, stand_in, not_loading):
        let_pass(20)
        confirming.confirm_scheduler(cluster.scheduler)
        stand_in.refuses_acl = False
        assert (step(cluster).state, cluster.read(CONFIGS)) == ("loaded", not_loading)

    def test_a_text_that_somebody_has_edited(self, cluster, not_loading):
        edited = f"# looking into it\n{live_text(cluster)}"
        cluster.put(CONFIGS, {"queues.yaml": edited})
        assert (run_for(cluster, 600).state, live_text(cluster)) == ("written", edited)

    def test_an_edit_between_the_read_and_the_write(self, cluster, not_loading, monkeypatch):
        edit_between_read_and_write(
            monkeypatch, lambda: cluster.put(CONFIGS, {"queues.yaml": as_text(queues("theirs"))})
        )
        assert (run_for(cluster, 20).state, cluster.live_queues()) == ("drift", ["theirs"])

    def test_the_refused_text_if_another_writer_restores_it(self, cluster, not_loading):
        assert run_for(cluster, 20).refused
        cluster.put(CONFIGS, not_loading["data"])
        assert (run_for(cluster, 600).stuck, cluster.live_queues()) == (True, ["b"])

    def test_a_new_policy_group_that_needs_a_restart(self, cluster, good):
        cluster.put(CONFIGS, {"service.policyGroup": "blue"})
        publish(scheduler=queues("b"))
        assert "service.policyGroup" in run_for(cluster, 600).cause
        assert cluster.live_queues("blue.yaml") == ["b"]


class TestWithTheRealScheduler:
    @pytest.fixture
    def real(self, scheduler_program, cluster):
        with peers.Scheduler(scheduler_program, cluster.kube) as process:
            cluster.scheduler = SchedulerClient(process.url)
            publish(scheduler=queues("a"))
            eventually(lambda: step(cluster).state == "loaded")
            yield process

    def test_a_key_from_a_later_version_is_loaded_or_never_written(self, real, cluster, request):
        def verdict(config):
            return requests.post(f"{real.url}/ws/v1/validate-conf", as_text(config), timeout=30).json()

        verdicts = {
            "allowed": verdict(queues("b", submitacl=BAD_ACL)),
            "refused": verdict(with_newer_key("b")),
        }
        publish(scheduler=with_newer_key("b"))
        if verdicts["refused"]["allowed"]:
            eventually(lambda: step(cluster).state == "loaded")
            assert cluster.live_queues() == ["b"]
            return
        assert WORDS in step(cluster).cause
        assert cluster.live_queues() == ["a"]
        if request.config.getoption("--record"):
            VERDICTS.write_text(f"{json.dumps(verdicts, indent=2)}\n")
        assert verdicts == json.loads(VERDICTS.read_text())

    def test_what_its_validation_refuses_is_not_written(self, real, cluster):
        publish_unchecked(queues("b", "B"))
        assert "duplicate child name" in step(cluster).cause
        assert cluster.live_queues() == ["a"]

    def test_it_starts_again_after_refusing_a_reload(self, real, cluster):
        publish_unchecked(queues("b", submitacl=BAD_ACL))
        eventually(lambda: PUT_BACK in step(cluster).cause, interval=0.5)
        real.kill()
        real.start()
        assert cluster.live_queues() == ["a"]
        assert cluster.scheduler.config().checksum == Target.objects.get(name="queues").checksum
        publish(scheduler=queues("c"))
        eventually(lambda: step(cluster).state == "loaded")
