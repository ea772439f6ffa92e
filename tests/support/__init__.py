import pytest

pytest.register_assert_rewrite("tests.support.callers", "tests.support.workerd")
