"""A Flink job rides out a ZooKeeper leader kill, then recovers from losing its JobManager.

The arguments are the java command, with Flink and the class Count on its class path.
"""

import json
import pathlib
import sys
import urllib.request

from ensemble import PORTS, Ensemble, spawn, wait_for

JOB_ID = "0" * 31 + "1"
HOME = pathlib.Path.cwd()
SETTINGS = {
    "high-availability.type": "zookeeper",
    "high-availability.zookeeper.quorum": ",".join(f"127.0.0.1:{p}" for p in PORTS.values()),
    "high-availability.zookeeper.client.session-timeout": "15 s",
    "high-availability.zookeeper.client.tolerate-suspended-connections": "true",
    "high-availability.storageDir": (HOME / "ha").as_uri(),
    "execution.checkpointing.dir": (HOME / "checkpoints").as_uri(),
    "execution.checkpointing.interval": "500 ms",
    "execution.checkpointing.tolerable-failed-checkpoints": "100",
    "io.tmp.dirs": HOME,
    "pekko.ask.timeout": "60 s",
    "pekko.startup-timeout": "120 s",
    "jobmanager.rpc.address": "localhost",
    "rest.address": "localhost",
    "taskmanager.host": "localhost",
    "taskmanager.cpu.cores": "1",
    "taskmanager.memory.task.heap.size": "128m",
    "taskmanager.memory.task.off-heap.size": "0m",
    "taskmanager.memory.framework.heap.size": "128m",
    "taskmanager.memory.framework.off-heap.size": "128m",
    "taskmanager.memory.managed.size": "16m",
    "taskmanager.memory.network.min": "16m",
    "taskmanager.memory.network.max": "16m",
    "taskmanager.memory.jvm-metaspace.size": "256m",
    "taskmanager.memory.jvm-overhead.min": "192m",
    "taskmanager.memory.jvm-overhead.max": "192m",
}


def start(name, main_class, *arguments):
    logging = "-Dorg.apache.logging.log4j.level=INFO"
    return spawn(name, [*sys.argv[1:], logging, main_class, "--configDir", HOME, *arguments])


def start_job_manager(port):
    main_class = "org.apache.flink.container.entrypoint.StandaloneApplicationClusterEntryPoint"
    job = ["--job-classname", "Count", "--job-id", JOB_ID]
    return start(f"jobmanager-{port}", main_class, *job, f"-Drest.port={port}")


def checkpoints(port):
    url = f"http://localhost:{port}/jobs/{JOB_ID}/checkpoints"
    with urllib.request.urlopen(url, timeout=10) as response:
        return json.load(response)


def wait_for_checkpoints(port, after):
    """Returns the last completed checkpoint's id and the restored one's."""

    def advanced():
        latest = checkpoints(port)["latest"]
        completed, restored = ((latest[k] or {"id": 0})["id"] for k in ("completed", "restored"))
        return completed >= max(after, restored) + 10 and (completed, restored)

    return wait_for(f"ten more checkpoints through port {port}", advanced, seconds=400)


def main():
    ensemble = Ensemble()
    (HOME / "config.yaml").write_text("".join(f'{k}: "{v}"\n' for k, v in SETTINGS.items()))
    first = start_job_manager(8081)
    start("taskmanager", "org.apache.flink.runtime.taskexecutor.TaskManagerRunner")
    wait_for_checkpoints(8081, after=0)
    start_job_manager(8082)
    completed, _ = wait_for_checkpoints(8082, after=0)

    ensemble.kill_leader()
    completed, restored = wait_for_checkpoints(8081, after=completed + 10)
    assert restored == 0, f"the job restarted from checkpoint {restored}"

    first.kill()
    print(f"killed the leading JobManager after checkpoint {completed}", flush=True)
    _, restored = wait_for_checkpoints(8082, after=completed)
    assert restored >= completed, f"the job went back from checkpoint {completed} to {restored}"
    print(f"the standby resumed from checkpoint {restored}")


main()
