package org.apache.zookeeper.metrics;

import java.io.*;
import java.util.*;

/** Reads the server's counters through "mntr" rather than from this JVM. */
public final class MetricsUtils {
    public static Map<String, Object> currentServerMetrics() {
        Map<String, Object> metrics = new HashMap<>();
        try {
            external.Member.latest.ask("mntr", 5000).lines().filter(line -> line.matches("zk_\\S+\t\\d+"))
                .map(line -> line.substring(3).split("\t")).forEach(pair -> metrics.put(pair[0], Long.valueOf(pair[1])));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return metrics;
    }
}
