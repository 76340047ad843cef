"""Names come from a fake resolver, and the only receiver is this test's own, on loopback."""

import ssl
from datetime import datetime, timedelta
from email.utils import format_datetime
from ipaddress import ip_address, ip_network

import pytest
import trustme
from sqlalchemy import update
from standardwebhooks import WebhookVerificationError

from app.domain.job import Queue
from app.services.runtime import egress
from app.services.runtime.egress import Egress, Unreachable
from app.storage.base import now
from app.storage.tables import Webhook
from tests.clinic import NAMES
from tests.receiver import Receiver

LOOPBACK = [ip_network("127.0.0.1/32")]


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


class Hook:
    def __init__(self, clinic, receiver, events=("exam.completed",), **more):
        url = f"http://receiver.test:{receiver.server_port}/hook"
        created = clinic.post("/v1/webhooks", url=url, events=events, **more).json()
        self.clinic, self.secret = clinic, created["secret"]
        self.path = f"/v1/webhooks/{created['id']}"

    def log(self, **filters):
        return self.clinic.get(f"{self.path}/deliveries", **filters).json()["items"]


def test_a_delivery_verifies_and_holds_no_patient_data(clinic, receiver):
    hook = Hook(clinic, receiver, ["exam.quality_flagged"])
    clinic.neighbour().scored(unit="mm")
    clinic.scored(patient_id="sound")
    exam = clinic.scored(unit="mm", device="HRT")
    (body,) = receiver.verified(hook.secret)
    assert (set(body), body["type"]) == ({"type", "timestamp", "data"}, "exam.quality_flagged")
    assert body["data"] == {"exam_id": exam["id"], "device": "HRT", "codes": ["implausible_unit"]}
    headers, listed = receiver.requests[0][0], clinic.get("/v1/events").json()["items"][-2]
    assert (headers["webhook-id"], listed["data"]) == (listed["id"], body["data"])
    assert headers["Host"] == f"receiver.test:{receiver.server_port}"
    assert hook.log()[0]["status"] == "delivered"
    assert hook.secret not in clinic.get(hook.path).text + clinic.get("/v1/webhooks").text


def test_a_subscription_can_be_limited_to_a_device(clinic, receiver):
    hook = Hook(clinic, receiver, device="B")
    for device in ("A", "B", ""):
        clinic.scored(device=device, patient_id=f"P{device}")
    assert [body["data"]["device"] for body in receiver.verified(hook.secret)] == ["B"]


def test_a_delivery_is_retried_for_days_and_can_then_be_replayed(clinic, receiver):
    hook, receiver.status, waited_s = Hook(clinic, receiver), 500, 0
    clinic.scored()
    while (delivery := hook.log()[0])["status"] == "pending":
        times = delivery["next_attempt_at"], delivery["attempts"][-1]["at"]
        due, tried = map(datetime.fromisoformat, times)
        waited_s += (due - tried).total_seconds()
        clinic.let_time_pass()
        clinic.work()
    assert 3 < waited_s / 86400 < 4
    assert [attempt["http_status"] for attempt in hook.log(status="failed")[0]["attempts"]] == [
        500
    ] * 11
    receiver.status = 200
    assert clinic.post(f"{hook.path}/deliveries/{delivery['id']}/replay").status_code == 202
    clinic.work()
    assert [each["status"] for each in hook.log()] == ["delivered", "failed"]
    assert len({headers["webhook-id"] for headers, _ in receiver.requests}) == 1


def test_a_redirect_is_a_failure_and_is_not_followed(clinic, receiver):
    hook, receiver.status = Hook(clinic, receiver), 307
    clinic.scored()
    assert (len(receiver.requests), hook.log()[0]["status"]) == (1, "pending")


def test_a_silent_receiver_is_waited_for_once_not_once_an_event(clinic, receiver, monkeypatch):
    monkeypatch.setattr(egress, "_TIMEOUT_S", 0.2)
    hook = Hook(clinic, receiver)
    receiver.open.clear()
    for patient_id in "abc":
        clinic.scored(patient_id=patient_id)
    assert [a["error"] for delivery in hook.log() for a in delivery["attempts"]] == ["timeout"]
    monkeypatch.undo()
    receiver.open.set()
    clinic.let_time_pass()
    clinic.work()
    assert len(hook.log(status="delivered")) == 3


def test_a_receiver_that_is_gone_is_disabled_until_an_admin_enables_it(clinic, receiver):
    hook, receiver.status = Hook(clinic, receiver), 410
    for patient_id in "ab":
        clinic.measured(patient_id=patient_id)
    assert (len(receiver.requests), len(hook.log(status="failed"))) == (1, 2)
    assert clinic.get(hook.path).json()["disabled_at"]
    receiver.status = 204
    clinic.post(f"{hook.path}/enable")
    clinic.post(f"{hook.path}/deliveries/{hook.log()[0]['id']}/replay")
    clinic.work()
    assert len(hook.log(status="delivered")) == 1


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("900", 900), ("date", 900), ("9" * 400, 86_400), ("soon", 5)],
    ids=["seconds", "date", "endless", "unclear"],
)
def test_a_retry_waits_as_long_as_the_receiver_asks(clinic, receiver, header, seconds):
    hook, receiver.status, start = Hook(clinic, receiver), 503, now()
    later = format_datetime(start + timedelta(seconds=900), usegmt=True)
    receiver.retry_after = later if header == "date" else header
    clinic.measured()
    due = datetime.fromisoformat(hook.log()[0]["next_attempt_at"])
    assert (
        seconds - 1
        <= (due - start).total_seconds()
        <= seconds + 1 + (now() - start).total_seconds()
    )


def test_after_rotation_both_secrets_verify_for_a_day(clinic, receiver):
    hook = Hook(clinic, receiver)
    new_secret = clinic.post(f"{hook.path}/rotate-secret").json()["secret"]
    clinic.post(f"{hook.path}/test")
    clinic.work()
    assert receiver.verified(hook.secret)[0]["type"] == "webhook.test"
    with clinic.context.db.write(clinic.id) as session:
        session.execute(update(Webhook).values(old_secret_until=now()))
    clinic.scored()
    assert len(receiver.verified(new_secret)) == 2
    with pytest.raises(WebhookVerificationError):
        receiver.verified(hook.secret)


def test_a_deleted_webhook_gets_nothing_more(clinic, receiver):
    hook = Hook(clinic, receiver)
    clinic.upload()
    clinic.work(Queue.SCORING)
    clinic.request("DELETE", hook.path)
    clinic.work()
    assert receiver.requests == []


def test_polling_from_the_last_cursor_gives_each_event_once(clinic):
    ids = [clinic.scored(acquired_at=f"202{n}-01-01")["id"] for n in range(3)]
    first = clinic.get("/v1/events", limit=2).json()
    rest = clinic.get("/v1/events", cursor=first["next"]).json()
    assert [event["data"]["exam_id"] for event in first["items"] + rest["items"]] == ids
    assert clinic.get("/v1/events", cursor=rest["items"][-1]["cursor"]).json()["items"] == []


@pytest.mark.parametrize(
    "url", ["ftp://receiver.test", "receiver.test", "http://u:p@receiver.test", "http://a.test:99999",
            "http://closed.test"],
)  # fmt: skip
def test_a_url_that_cannot_be_used_is_refused(clinic, monkeypatch, url):
    monkeypatch.setitem(NAMES, "closed.test", ["127.0.0.1", "127.0.0.2"])
    response = clinic.post("/v1/webhooks", url=url, events=["exam.noisy"])
    assert (response.status_code, response.json()["detail"][:3]) == (422, "url")


def test_only_public_and_allowed_addresses_are_permitted():
    """This only classifies; it opens no socket."""
    closed = ["127.0.0.1", "10.0.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0"]
    closed += ["224.0.0.1", "::1", "fd00::1", "fe80::1", "::ffff:100.64.0.1", "64:ff9b::a00:1"]
    assert not any(Egress().permits(ip_address(text)) for text in [*closed, "2002:a00:1::"])
    assert all(Egress().permits(ip_address(text)) for text in ("93.184.215.14", "2600::1"))
    assert Egress([ip_network("10.0.0.0/8")]).permits(ip_address("::ffff:10.0.0.1"))


def test_a_name_is_checked_again_when_it_is_used_and_resolved_only_once(receiver):
    url, answers = f"http://receiver.test:{receiver.server_port}", [[], ["127.0.0.1"]]
    guarded = Egress(resolve=lambda host: answers.pop(0))
    guarded.check(url)
    with pytest.raises(Unreachable, match="address_not_allowed"):
        guarded.fetch(url, {}, b"")
    assert receiver.requests == []
    answers.append(["127.0.0.1"])
    assert Egress(LOOPBACK, guarded.resolve).fetch(url, {}, b"").status == 204


def test_tls_checks_the_name_although_it_connects_to_the_address(monkeypatch):
    authority, trust = trustme.CA(), ssl.create_default_context()
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("receiver.test").configure_cert(server)
    authority.configure_trust(trust)
    monkeypatch.setattr(egress, "_system_trust", lambda: trust)
    sender = Egress(LOOPBACK, lambda host: ["127.0.0.1"])
    with Receiver(tls=server) as receiver:
        assert sender.fetch(f"https://receiver.test:{receiver.server_port}", {}, b"").status == 204
        with pytest.raises(Unreachable, match="bad_certificate"):
            sender.fetch(f"https://other.test:{receiver.server_port}", {}, b"")
