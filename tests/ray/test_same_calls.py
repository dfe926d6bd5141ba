"""The tests of local runtimes, unchanged, with every runtime on a worker."""

# ruff: noqa: F401, F403

import pytest
import test_threadpool
from test_allocations import *
from test_budgets import *
from test_limits import *
from test_package import (
    test_a_handle_takes_what_it_said_and_gives_it_back,
    test_a_model_loads_from_a_path_bytes_or_a_converted_file,
    test_an_argument_of_the_wrong_type_says_what_was_expected,
    test_an_error_of_the_diagnostics_function_ends_the_load,
    test_any_layout_is_accepted,
    test_bad_inputs_are_named_and_leave_the_handle_usable,
    test_bounds_reserve_and_refuse,
    test_diagnostics_tell_of_backends_and_passes,
    test_dlpack_tensors_are_accepted,
    test_errors_have_codes_and_can_be_pickled,
    test_every_type_goes_in_and_out,
    test_outputs_outlive_the_handle_and_the_handle_its_network,
    test_threads_give_the_same_bits,
)
from test_ports import *
from test_sparse import (
    test_a_matrix_can_be_state,
    test_pools_and_chains_take_and_give_matrices,
    test_tuples_remember_their_matrices,
    test_what_scipy_cannot_hold_comes_as_plaits_own,
)
from test_state import *
from test_threadpool import *
from toy_networks import negation

import plait
from plait import _runtime

# A remote request has its own copy of the inputs, as test_remote.py shows.
del globals()[test_threadpool.test_a_request_keeps_its_inputs_and_handle_until_the_answer.__name__]


@pytest.fixture(scope="module", autouse=True)
def everything_is_remote(cluster):
    """The runtimes share one worker, since each would take a second to start."""
    engine = _runtime.start_engine(plait.Target(cluster.address, {"resources": {"second": 0.01}}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_runtime, "start_engine", lambda target: engine)
        patch.setattr(_runtime, "_default", {})
        patch.setitem(plait.Runtime.__init__.__kwdefaults__, "target", cluster.address)
        yield engine


def test_these_tests_run_on_the_worker(everything_is_remote):
    for network in (plait.load(negation()), plait.Runtime().load(negation())):
        assert network._native.engine is everything_is_remote
