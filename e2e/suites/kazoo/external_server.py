"""A pytest plugin that starts the members of kazoo's cluster through ZK_SERVER_CMD."""

import logging
import os
import pathlib
import subprocess
import types

from kazoo.testing import common

# Apache cannot read these from zoo.cfg, so they go in JAVA_TOOL_OPTIONS as well.
JVM_ONLY = ("readonlymode.enabled", "java.security.auth.login.config")

# Clients that the tests leave open would otherwise complain once the servers stop.
logging.getLogger("kazoo").addHandler(logging.NullHandler())


def start_member(args):
    """Stands in for Popen: turns kazoo's java command line into zoo.cfg keys."""
    config = pathlib.Path(args[-1])
    properties = dict(a[2:].split("=", 1) for a in args if a.startswith("-D"))
    lines = [
        line.replace("=localhost:", "=127.0.0.1:")
        for line in config.read_text().splitlines()
        if line and not line.startswith("admin.serverPort")
    ]
    lines += [
        "clientPortAddress=127.0.0.1",
        "secureClientPortAddress=127.0.0.1",
        "admin.enableServer=false",
    ]
    for key, value in properties.items():
        if key in JVM_ONLY or key.endswith(".superDigest"):
            lines.append(f"{key.removeprefix('zookeeper.')}={value}")
    config.write_text("\n".join(lines) + "\n")

    jvm = " ".join(f"-D{k}={properties[k]}" for k in (*JVM_ONLY, "file.encoding"))
    member = (config.parent / "data" / "myid").read_text()
    with open(f"{os.environ['SERVER_LOGS']}/server-{member}.log", "ab") as log:
        return subprocess.Popen(
            [*os.environ["ZK_SERVER_CMD"].split(), str(config)],
            env={**os.environ, "JAVA_TOOL_OPTIONS": jvm},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )


common.subprocess = types.SimpleNamespace(Popen=start_member)
