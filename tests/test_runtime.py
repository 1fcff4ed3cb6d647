import pytest
from threadpoolctl import ThreadpoolController

from recbench.runtime import Runtime


def test_openmp_teams_do_not_nest():
    with Runtime().applied():
        libraries = ThreadpoolController().select(prefix="libgomp").lib_controllers
    if not libraries:
        pytest.skip("GNU OpenMP is not in use")
    for library in libraries:
        library.dynlib.omp_set_nested(1)
    with Runtime().applied():
        assert {library.dynlib.omp_get_max_active_levels() for library in libraries} == {1}
