"""Pod statuses, as a kubelet writes them."""

from datetime import UTC, datetime


def now_text(moment=None):
    return f"{moment or datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def container(**states):
    return {"name": "main", "image": "busybox", "imageID": "", "ready": False, "restartCount": 0, **states}


def termination(exit_code, reason=None, at=None):
    reason = reason or ("Error" if exit_code else "Completed")
    return {"terminated": {"exitCode": exit_code, "reason": reason, "finishedAt": now_text(at)}}


def ended(exit_code=0, reason=None, at=None):
    statuses = [container(state=termination(exit_code, reason, at))]
    return {"phase": "Failed" if exit_code else "Succeeded", "containerStatuses": statuses}
