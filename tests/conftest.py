import gc
import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.callers import SECRETS, Caller
from tests.support.pool import Pool
from tests.support.receiver import Receiver
from tests.support.receivers import ByPath
from tests.support.senders import HOOKS
from tests.support.services import OnLoopback, simulated
from tests.support.workerd import NO_PROFILES
from tests.support.world import World

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# No test reads or writes the profiles of whoever runs it.
os.environ["RELAY_CONFIG_DIR"] = NO_PROFILES
os.environ.pop("RELAY_PROFILE", None)
# No workerd here lives long enough to earn back what V8 would spend on optimising Pyodide.
os.environ.setdefault(
    "MINIFLARE_WORKERD_V8_FLAGS", "--no-wasm-inlining --wasm-tiering-budget=1000000000"
)

SHARED = HOOKS | {"RELAY_MAX_CLIENTS": 1100}
TEST_URL = os.environ.get("RELAY_TEST_URL", "").rstrip("/")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        needs_ours = {"receiver", "site"} & set(item.fixturenames) or "test_hooks.py" in item.nodeid
        if needs_ours and item.get_closest_marker("workerd"):
            item.add_marker(pytest.mark.local)
        if "tests/workerd/" in item.nodeid:
            item.add_marker(pytest.mark.workerd)
            if {"start", "own", "receiver", "loopback"} & set(
                item.fixturenames
            ) or "relay" not in item.fixturenames:
                item.add_marker(pytest.mark.local)
    items[:] = [item for item in items if not _is_outside_the_sample(item)]
    if TEST_URL:
        local = [item for item in items if item.get_closest_marker("local")]
        config.hook.pytest_deselected(items=local)
        items[:] = [item for item in items if item not in local]


def _is_outside_the_sample(item):
    """The simulated world tries every route on a public relay. workerd tries those that read."""
    return "[workerd-public-" in item.name and any(
        f"-{method} /" in item.name for method in ("POST", "PUT", "PATCH", "DELETE")
    )


def pytest_collection_finish(session):
    gc.freeze()  # Or each collection of garbage walks through every module that tests import.


@pytest.fixture
def world():
    return World()


@pytest.fixture
def receivers(world):
    return ByPath(world)


@pytest.fixture(scope="session")
def pool(tmp_path_factory):
    with closing(Pool(lambda: tmp_path_factory.mktemp("workerd"))) as lending:
        yield lending


@pytest.fixture(scope="session")
def relay(pool):
    """Shared, so tests use names of their own and count from what they find."""
    if TEST_URL:
        yield Caller(TEST_URL, {name: os.environ[name] for name in SECRETS})
        return
    with pool.lend(SHARED) as running:
        yield running


@pytest.fixture(params=["simulated", pytest.param("workerd", marks=pytest.mark.workerd)])
def api(request):
    """Each test of an endpoint runs twice: quickly, and for real."""
    return (
        World(restless=True, **SHARED)
        if request.param == "simulated"
        else request.getfixturevalue("relay")
    )


@pytest.fixture
def start(pool):
    """Gives an empty relay on workerd, for this test alone."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(pool.lend(settings))


@pytest.fixture
def services(world):
    return simulated(world)


@pytest.fixture
def loopback():
    """The chat and push services, for a relay on workerd."""
    with OnLoopback() as running:
        yield running


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running
