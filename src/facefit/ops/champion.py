"""The champion alias: who may move it when, and the history of its moves."""

import getpass
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from facefit.errors import FacefitError
from facefit.ops.registry import CHAMPION, create_model, find_model
from facefit.stored import dump_document, parse_document

if TYPE_CHECKING:
    from mlflow import MlflowClient

Action = Literal["gate", "promote", "rollback"]

MOVE_TAG = "facefit.move."
MOVING_TAG = "facefit.moving"
MAX_REASON = 300
ABANDONED_SECONDS = 45.0
"""A lock is held for a few requests. One that lasts this long belongs to a process that has died."""


@dataclass(frozen=True)
class Move:
    action: Action
    version: str
    previous: str | None
    by: str
    at: str
    reason: str


@contextmanager
def locked(client: MlflowClient, name: str) -> Iterator[None]:
    """Keep every other facefit, on any machine, from moving the alias of `name`.

    MLflow cannot compare and swap an alias. What it does refuse atomically is a second registered model of
    one name, so the lock is an empty registered model that exists for a moment.
    """
    lock, token = f"{name} (locked)", uuid.uuid4().hex

    def holder() -> str | None:
        model = find_model(client, lock)
        return (model.description or "unknown") if model else None

    seen, since = None, time.monotonic()
    while (current := holder()) != token:
        if current is None:
            create_model(client, lock, description=token)
        elif current != seen:
            seen, since = current, time.monotonic()
        elif time.monotonic() - since > ABANDONED_SECONDS:
            # Timed by this machine's clock alone. Two that wait must not both clear it, one after the other.
            with locked(client, f"{name} {current[:8]}"):
                if holder() == current:
                    client.delete_registered_model(lock)
        else:
            time.sleep(0.2)
    try:
        yield
    finally:
        if holder() == token:
            client.delete_registered_model(lock)


def history(client: MlflowClient, name: str) -> list[Move]:
    """Every move of the alias that facefit made, oldest first."""
    if (model := find_model(client, name)) is None:
        return []
    tags = sorted(model.tags.items())
    moves = [Move(**parse_document(text, f"the tag {key}")) for key, text in tags if key.startswith(MOVE_TAG)]
    # A move that was cut off counts only if the alias followed it.
    cut_off = model.tags.get(MOVING_TAG) == str(len(moves))
    return moves[:-1] if cut_off and moves[-1].version != str(model.aliases.get(CHAMPION)) else moves


def move(
    client: MlflowClient,
    name: str,
    action: Action,
    version: str,
    previous: str | None,
    by: str,
    reason: str,
) -> Move:
    """Record a move and make it. The caller holds the lock.

    The record goes first, so that a server that fails on the way never leaves a move unexplained.
    """
    if len(reason) > MAX_REASON:
        raise FacefitError(f"keep the reason to {MAX_REASON} characters")
    made = Move(action, version, previous, by, datetime.now(UTC).isoformat(timespec="seconds"), reason)
    number = len(history(client, name)) + 1
    client.set_registered_model_tag(name, MOVING_TAG, str(number))
    client.set_registered_model_tag(name, f"{MOVE_TAG}{number:06d}", dump_document(asdict(made)))
    client.set_registered_model_alias(name, CHAMPION, version)
    client.delete_registered_model_tag(name, MOVING_TAG)
    return made


def predecessors(moves: list[Move], champion: str) -> list[str]:
    """Earlier champions, the most recent last. Rollbacks walk back through them, and do not swap two."""
    line: list[str] = []

    def reach(version: str | None) -> None:
        # A difference here means that the alias was moved outside facefit.
        if version is not None and line[-1:] != [version]:
            line.append(version)

    for made in moves:
        reach(made.previous)
        if made.action == "rollback" and made.version in line:
            while line[-1] != made.version:
                line.pop()
        reach(made.version)
    return [version for version in line if version != champion]


def user() -> str:
    try:
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return "unknown"
