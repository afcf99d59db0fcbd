import pytest


@pytest.fixture(autouse=True)
def _only_the_private_engine(no_other_docker):
    """Also for the tests here that ask for no daemon."""
