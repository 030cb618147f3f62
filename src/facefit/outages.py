"""A server that is down, silent or refusing becomes one line, soon, with no credential in it."""

import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future

PATIENCE_SECONDS = 30.0


def promptly[T](ask: Callable[[], T]) -> T:
    """Give up on a small request in time. Clients multiply their timeouts by their retries, to minutes."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    # An executor would keep the process alive until the request ended.
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(PATIENCE_SECONDS)
    if not answer.done():
        raise TimeoutError(f"no answer in {PATIENCE_SECONDS:.0f} seconds")
    return answer.result()


def redact(text: str) -> str:
    """Remove passwords and signatures in URLs, and the values of variables that hold credentials."""
    text = re.sub(r"(?<=://)\S*@", "", text)
    text = re.sub(r"(?<=\S)\?\S*=\S*", "", text)
    for name, value in os.environ.items():
        # A very short value would match ordinary words.
        if re.search("SECRET|PASSWORD|TOKEN$|ACCESS_KEY", name) and len(value) >= 6:
            text = text.replace(value, "***")
    return text


def cause(error: BaseException) -> str:
    """The innermost error's first line: the outer ones only tell of connection pools and retries."""
    for _ in range(20):
        inner = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        if inner is None:
            break
        error = inner
    return redact(str(error).strip().partition("\n")[0])[:200].rstrip(".") or type(error).__name__
