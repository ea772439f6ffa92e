"""Lends workerds from test to test, since starting one takes three seconds of CPU."""

from contextlib import contextmanager

from tests.support.workerd import USUAL, Workerd


class Pool:
    def __init__(self, new_folder):
        self._new_folder = new_folder
        self._idle = []

    @contextmanager
    def lend(self, settings=None):
        """With empty storage, counts and log. Only its heap and its Worker's memory are not new."""
        relay = self._idle.pop() if self._idle else Workerd(self._new_folder()).__enter__()
        try:
            relay.settings = USUAL
            relay.configure(**settings or {})
            relay.probe("erase")
            relay.log.write_bytes(b"")
            yield relay
            assert_no_faults(relay)
            if relay.started_with == USUAL:
                relay.wait_until_up()
                relay.probe("erase")  # or its alarms would go on
                self._idle.append(relay)
        finally:
            if relay not in self._idle:
                relay.stop()

    def close(self):
        for relay in self._idle:
            relay.stop()


def assert_no_faults(relay):
    log = relay.log.read_text()
    assert not any(sign in log for sign in ('File "', "Traceback", "PythonError")), log[-4000:]
