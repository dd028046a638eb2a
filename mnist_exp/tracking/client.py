"""MLflow's client, with its failures turned into messages that name the cause."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from mnist_exp.errors import TrackingError
from mnist_exp.tracking import embedded
from mnist_exp.tracking.target import Target

FIRST_CONTACT_SECONDS, REQUEST_SECONDS = 4, 15
USERS_SECONDS = os.environ.get("MLFLOW_HTTP_REQUEST_TIMEOUT")
DAMAGED_DATABASE = (
    "the database is damaged. Restore it from a backup, or move it away: running a sweep again "
    "logs all of it anew"
)
CAUSES = (
    ("Invalid Host header", "it refuses this host name (403). Add it to its --allowed-hosts"),
    (
        "code 401",
        "it wants a valid login (401). Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD",
    ),
    ("code 403", "it denies this user (403). Ask its admin for permission"),
    ("PERMISSION_DENIED", "it denies this user (403). Ask its admin for permission"),
    ("Connection refused", "the connection was refused. Start the server, or check the port"),
    ("Connection aborted", "it dropped the connection. Check the server and any proxy"),
    (
        "timed out",
        "it does not answer (timed out). Check the server and the network, "
        "or raise MLFLOW_HTTP_REQUEST_TIMEOUT",
    ),
    ("413 Client Error", "a proxy refuses large files (413). Raise its body limit"),
    ("resolve", "the host name is unknown. Check its spelling"),
    ("SSLError", "TLS failed. Check http against https, and the certificate"),
    ("code 404", "that is not an MLflow server (404). Check the address"),
    ("disk image is malformed", DAMAGED_DATABASE),
    ("file is not a database", DAMAGED_DATABASE),
    ("valid JSON", "that is not an MLflow server. Check the address"),
)


def open_client(target: Target, may_create: bool = True) -> MlflowClient:
    if not target.address:
        embedded.prepare(target)
    elif not target.is_server:  # which also fails at once, where MLflow would retry for minutes
        from mnist_exp.tracking import schema

        schema.check(target, may_create)
    return MlflowClient(target.client_uri())


def first_contact(target: Target) -> None:
    client = open_client(target)
    client.search_experiments(max_results=1)
    try:
        client.search_logged_models(["0"], max_results=1)
    except MlflowException as error:  # any other answer, even a refusal, shows that it has them
        if any(sign in str(error) for sign in ("code 404", "code 405", "ENDPOINT_NOT_FOUND")):
            raise TrackingError(
                f"The MLflow server at {target} is older than 3.0, and cannot hold logged models. "
                "Upgrade it, or leave out --tracking-uri to log to the store."
            ) from None


@contextmanager
def explained(target: Target, seconds: int = REQUEST_SECONDS) -> Iterator[None]:
    # MLflow reads this for each request; the process is ours alone.
    os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = USERS_SECONDS or str(seconds)
    try:
        yield
    except (MlflowException, OSError, SQLAlchemyError, sqlite3.Error, ImportError) as error:
        text = " ".join(target.scrub(str(error)).split())
        cause = next((cause for sign, cause in CAUSES if sign in text), text[:400])
        raise TrackingError(f"MLflow at {target} failed: {cause}.") from None


def pages(search: Callable[..., Any], *args: Any, **options: Any) -> Iterator[Any]:
    token = None
    while True:
        page = search(*args, page_token=token, **options)
        yield from page
        if not (token := page.token):
            return
