"""A real Dask scheduler with two workers, and merged shards, against one run on one host."""

import shutil
import signal

import psutil
import pytest

import fake_tensorrt
from runner.cluster.local_cluster import (
    CASES,
    FAULTS,
    disturbed_run,
    host,
    make_certificates,
    run_locally,
    serving,
    verdicts,
)
from support.project import Project
from trtmatrix.errors import InputError
from trtmatrix.runner.cluster.endpoint import checked_endpoint


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def cluster(root):
    """The options that reach it, and its two processes: the scheduler, and the host with two GPUs."""
    tls = ("--tls", make_certificates(root / "tls"))
    with (
        serving(Project(root / "head"), "scheduler", "127.0.0.1:0", *tls) as (scheduler, address),
        serving(host(root / "host", 2), "workers", address, "--jobs", 1, *tls) as (workers, _),
    ):
        yield ("--scheduler", address, *tls), psutil.Process(scheduler.pid), psutil.Process(workers.pid)


def test_a_cluster_gives_the_cells_of_a_local_run_also_when_a_worker_is_killed(main_process, cluster, tmp_path):
    options, _, workers = cluster
    python = fake_tensorrt.make(tmp_path / "trt", faults=FAULTS)
    selection = (*CASES, "--target", f"python:{python}")
    local = run_locally(main_process, *selection)
    assert sorted({cell["outcome"] for cell in local.cells}) == ["crash", "fail", "pass"]

    earlier = len(fake_tensorrt.events(python))
    remote = main_process.run(*selection, *options, "--out", "remote")
    assert (remote.code, verdicts(remote)) == (1, verdicts(local)), remote.text
    assert len({event["gpu"] for event in fake_tensorrt.events(python)[earlier:] if event["stage"] == "build"}) == 2

    def kill_its_worker(_, build):
        (dask_worker,) = set(build.parents()) & set(workers.children())
        dask_worker.kill()

    fake_tensorrt.make(tmp_path / "trt", faults=FAULTS | {"Neg": fake_tensorrt.Fault("hang", when="once")})
    killed = disturbed_run(main_process, python, (*selection, *options), kill_its_worker)
    assert (killed.code, verdicts(killed)) == (1, verdicts(local)), killed.text


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 3), (signal.SIGKILL, -9)])
def test_a_main_process_that_ends_leaves_nothing_on_the_gpus(main_process, cluster, tmp_path, number, code):
    python = fake_tensorrt.make(tmp_path / "trt", faults={"Neg": "hang"})
    arguments = ("--case", "op-neg", "--target", f"python:{python}", *cluster[0])
    finished = disturbed_run(main_process, python, arguments, lambda running, _: running.send_signal(number))
    assert finished.code == code, finished.text


def test_a_plugin_travels_with_the_task(project, cluster, tmp_path):
    graph = '<ir_version: 8, opset_import: ["": 13, "my": 1]> g (float[4,16] x) => (float[4,16] y) { y = my.Copy(x) }'
    project.graph_case("custom", graph=graph)
    python = fake_tensorrt.make(tmp_path / "trt", faults={"Copy": fake_tensorrt.Fault("slow", amount=0)})
    plugin = fake_tensorrt.make_plugin(tmp_path, "Copy")
    finished = project.run("--case", "custom", "--target", f"python:{python}", "--plugins", plugin, *cluster[0])
    assert finished.cell()["outcome"] == "ran", finished.text


def test_nothing_listens_beyond_loopback(cluster):
    processes = [each for server in cluster[1:] for each in (server, *server.children())]
    listening = [
        each.laddr.ip for process in processes for each in process.net_connections() if each.status == "LISTEN"
    ]
    assert set(listening) == {"127.0.0.1"}


def test_another_authority_is_turned_away(main_process, cluster, tmp_path):
    stranger = make_certificates(tmp_path / "tls")
    shutil.copy(cluster[0][3] / "ca.pem", stranger)  # It trusts the scheduler, so it is the scheduler that refuses.
    finished = main_process.command("run", *CASES, "--target", "rtx-1.7", *cluster[0][:2], "--tls", stranger)
    assert finished.code == 3
    assert "Cannot reach the scheduler" in finished.text


def test_merged_shards_give_the_cells_of_one_run(main_process, tmp_path):
    main_process.variables = fake_tensorrt.gpu_variables(tmp_path)
    selection = (*CASES, "--target", f"python:{fake_tensorrt.make(tmp_path / 'trt', faults={'Abs': 'reject'})}")
    whole = main_process.run(*selection, "--out", "whole")
    shards = [main_process.run(*selection, "--shard", f"{part}/2", "--out", f"shard-{part}") for part in (1, 2)]
    assert [len(shard.cells) for shard in shards] == [3, 3]
    assert main_process.command("merge", "shard-1", "shard-2").code == 0
    assert verdicts(main_process.with_json("diff")) == verdicts(*shards) == verdicts(whole)
    assert "Changes: none." in main_process.command("diff", "whole", "reports").text


@pytest.mark.parametrize(
    ("given", "address"),
    [("localhost", "tcp://127.0.0.1:8786"), ("tcp://127.0.0.2:9", "tcp://127.0.0.2:9"), ("[::1]:0", "tcp://[::1]:0")],
)
def test_loopback_needs_no_tls(given, address):
    assert checked_endpoint(given, None).address == address


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("gpu-1.invalid", "needs --tls"),
        ("192.0.2.1:8786", "needs --tls"),
        ("127.0.0.1.invalid", "needs --tls"),
        ("tls://127.0.0.1", "needs --tls"),
        ("0.0.0.0", "every interface"),
        ("[::]:1", "every interface"),
        (":8786", "not an address"),
        ("127.0.0.1:99999", "not an address"),
        ("ws://127.0.0.1", "not an address"),
        ("someone@127.0.0.1", "not an address"),
    ],
)
def test_any_other_address_is_refused_by_its_text_alone(given, message):
    with pytest.raises(InputError, match=message):
        checked_endpoint(given, None)


def test_bad_certificates_are_named(tmp_path):
    folder = make_certificates(tmp_path / "tls")
    with pytest.raises(InputError, match="unencrypted"):
        checked_endpoint("tcp://127.0.0.1", folder)
    shutil.move(folder / "ca.key", folder / "key.pem")
    with pytest.raises(InputError, match=r"the key of cert\.pem"):
        checked_endpoint("127.0.0.1", folder)
    (folder / "ca.pem").unlink()
    with pytest.raises(InputError, match=r"lacks ca\.pem"):
        checked_endpoint("127.0.0.1", folder)
