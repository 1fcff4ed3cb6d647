import subprocess
import sys

import pytest
import torch
from threadpoolctl import ThreadpoolController

from recbench import machine
from recbench.errors import RecbenchError
from recbench.runtime import Runtime, require_memory


def test_openmp_teams_do_not_nest():
    with Runtime().applied():
        libraries = ThreadpoolController().select(prefix="libgomp").lib_controllers
    if not libraries:
        pytest.skip("GNU OpenMP is not in use")
    for library in libraries:
        library.dynlib.omp_set_nested(1)
    with Runtime().applied():
        assert {library.dynlib.omp_get_max_active_levels() for library in libraries} == {1}


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Puts the process in the given control groups, on a host of 64 cores."""
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)

    def enter(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return enter


VERSION_1 = {
    "membership": "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n2:cpuset:/\n0::/",
    "cpu/cpu.cfs_quota_us": 250_000,
    "cpu/cpu.cfs_period_us": 100_000,
    "cpu/docker/cpu.cfs_quota_us": -1,
    "cpu/docker/cpu.cfs_period_us": 100_000,
    "memory/memory.limit_in_bytes": 1000,
    "memory/memory.usage_in_bytes": 700,
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 150\ntotal_active_file 50",
}
VERSION_2 = {
    "membership": "0::/pod/task",
    "pod/task/cpu.max": "max 100000",
    "pod/task/memory.max": "max",
    "pod/cpu.max": "250000 100000",
    "pod/memory.max": 1000,
    "pod/memory.current": 700,
    "pod/memory.stat": "anon 500\ninactive_file 150\nactive_file 50",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_containers_limits_hold(container, files):
    container(files)
    assert (machine.total_memory(), machine.available_memory()) == (1000, 500)
    assert (Runtime.choose("cpu").threads, Runtime.choose("cpu", 8).threads) == (3, 8)
    with pytest.raises(RecbenchError, match="memory"):
        require_memory(501, "It", "")


@pytest.mark.parametrize(
    ("asked", "threads"), [("4", 4), ("4,2", 4), ("999", 64), ("0", 64), ("", 64), ("many", 64)]
)
def test_omp_num_threads_is_the_default(container, monkeypatch, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert (Runtime.choose("cpu").threads, Runtime.choose("cpu", 8).threads) == (threads, 8)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_cap_on_the_address_space_holds_and_choosing_the_cpu_loads_no_torch():
    script = """
import resource, sys
from recbench.runtime import Runtime, available_memory
resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))
Runtime.choose("cpu")
assert 0 < available_memory() < 2**28 and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_gpu_is_tried_before_it_is_trusted(monkeypatch, capsys):
    def too_old(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available\nMore advice.")

    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.ones", lambda *shape, device: torch.zeros(shape))
    assert Runtime.choose("auto").device == "cuda" and Runtime.choose("cuda:1").on_gpu
    for device, message in (("cuda:2", "last GPU here is cuda:1"), ("cuda:x", "Unknown device")):
        with pytest.raises(RecbenchError, match=message):
            Runtime.choose(device)
    monkeypatch.setattr("torch.ones", too_old)
    assert Runtime.choose("auto").device == "cpu" and "no kernel image" in capsys.readouterr().err
    with pytest.raises(RecbenchError, match="no kernel image"):
        Runtime.choose("cuda")
