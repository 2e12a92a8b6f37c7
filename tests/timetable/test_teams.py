"""What schedules and adjustments mean for a team's members and leads."""

import json

import pytest

from tests.teams.test_leads import ML, call, edit, try_to_publish
from tests.teams.world import SECRET, publish, queue_id, signed_in, token_client
from tests.timetable.plans import exemption, loan, make, nightly, pause

THEIRS = f"root.dept.{SECRET}"


def guaranteed(count):
    return {"guaranteed": {"vcore": str(count)}}


@pytest.fixture
def lead(clock, db):
    ours = nightly(queue=f"{ML}.spare", resources=guaranteed(2))
    publish(schedules=[nightly(9, SECRET, THEIRS), ours])
    make(loan(queue=THEIRS, reason=SECRET))
    make(exemption(f"{SECRET}-a"))
    return token_client("editor")


def test_a_lead_is_told_which_schedule_is_in_the_way(lead):
    answers = {
        "only an editor can rename": edit(lead, f"{ML}.spare", {"name": "other"}, 403),
        "schedule night: queue:": call(lead, "delete", f"queues/{queue_id(f'{ML}.spare')}", status=400),
        "night in force": edit(lead, f"{ML}.default", {"resources": guaranteed(3)}, 400),
    }
    edit(lead, f"{ML}.default", {"resources": guaranteed(2)})
    answers['"night"'] = call(lead, "get", "draft")
    for words, answer in answers.items():
        assert words in answer.text
        assert SECRET not in answer.text
    assert try_to_publish(lead).status_code == 201


@pytest.mark.parametrize(
    ("adjustment", "body", "words"),
    [
        (pause(f"{ML}.extra"), {"name": "other"}, f"the pause of {ML}.extra needs its queue"),
        (
            loan(queue=f"{ML}.default", resources=guaranteed(3)),
            {"resources": guaranteed(2)},
            f"with the loan to {ML}.default in force",
        ),
    ],
)
def test_a_lead_is_told_which_adjustment_is_in_the_way(lead, adjustment, body, words):
    call(lead, "post", "queues", {"name": "extra", "parentId": queue_id(ML)})
    assert try_to_publish(lead).status_code == 201
    make(adjustment)
    edit(lead, f"{ML}.extra", body)
    answer = try_to_publish(lead)
    assert (answer.status_code, words in answer.text, SECRET in answer.text) == (400, True, False)


def test_a_leads_review_page_gives_that_reason_in_place_of_the_button(lead):
    client = signed_in("ml-lead")
    body = json.dumps({"name": "extra", "parentId": queue_id(ML)})
    extra = client.post("/api/v1/queues", body, content_type="application/json").json()["id"]
    reviewed = client.get("/api/v1/draft").json()["digest"]
    assert client.post("/team-change/", {"reviewed": reviewed}).status_code == 302
    make(pause(f"{ML}.extra"))
    client.delete(f"/api/v1/queues/{extra}")
    page = client.get("/team-change/").text
    assert (f"{ML}.extra" in page, "alert-danger" in page, 'name="reviewed"' in page) == (True, True, False)


def test_a_teams_page_has_its_own_schedules_and_adjustments(lead):
    for body in loan(queue=ML), pause("root.dept"), exemption("ml-a"):
        make(body)
    page = signed_in("ml-member").get("/teams/ml/").text
    assert all(words in page for words in ("Backfill", "Storage is down", "Load test", "Schedule night"))
    assert SECRET not in page
    assert "/timetable/" not in page
