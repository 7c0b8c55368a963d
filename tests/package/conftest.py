import pytest

from installing import Environment


def pytest_addoption(parser):
    parser.addoption("--dist-dir", help="test the wheel and the sdist that tools/build-dist made")


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)
