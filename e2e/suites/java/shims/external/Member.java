package external;

import java.io.*;
import java.net.Socket;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.*;

/**
 * One server process, started through ZK_SERVER_CMD. A system property zookeeper.KEY that a test has
 * set becomes KEY in zoo.cfg. Those that Apache cannot read from there also go in JAVA_TOOL_OPTIONS.
 */
public final class Member {
    static final AtomicInteger STARTS = new AtomicInteger();
    private static final AtomicInteger PORTS = new AtomicInteger();
    private static final Pattern JVM_ONLY = Pattern.compile(
        "readonlymode\\.enabled|jute\\.maxbuffer|znode\\.container\\..*|java\\.security\\.auth\\.login\\.config");
    private static final Pattern CLIENT_ONLY = Pattern.compile(
        "zookeeper\\.(client.*|sasl\\.client.*|disableAutoWatchReset|request\\.timeout|jmx\\..*)");

    public static volatile Member latest;

    private final Process process;
    private final int port;

    public static int nextPort() {
        return 20000 + PORTS.getAndIncrement() % 5000;
    }

    public Member(Map<?, ?> settings) throws IOException {
        Map<String, String> config = new TreeMap<>();
        List<String> jvm = new ArrayList<>();
        for (String key : System.getProperties().stringPropertyNames()) {
            String value = System.getProperty(key);
            boolean testClass = value.startsWith("org.apache.zookeeper.test.");
            if (JVM_ONLY.matcher(key).matches()) {
                config.put(key, value);
                jvm.add("-D" + key + "=" + value);
            } else if (key.startsWith("zookeeper.") && !CLIENT_ONLY.matcher(key).matches() && !testClass) {
                config.put(key.substring("zookeeper.".length()), value);
            }
        }
        settings.forEach((key, value) -> config.put(key.toString(), value.toString()));
        config.put("clientPortAddress", "127.0.0.1");
        config.put("admin.enableServer", "false");
        port = Integer.parseInt(config.get("clientPort"));

        Path dir = Files.createDirectories(Path.of("server-" + port).toAbsolutePath());
        Path file = dir.resolve("zoo.cfg");
        Files.write(file, config.entrySet().stream().map(Object::toString).toList());
        List<String> command = new ArrayList<>(List.of(System.getenv("ZK_SERVER_CMD").trim().split(" +")));
        command.add(file.toString());
        ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true)
            .redirectOutput(ProcessBuilder.Redirect.appendTo(dir.resolve("log").toFile()));
        builder.environment().put("JAVA_TOOL_OPTIONS", String.join(" ", jvm));
        process = builder.start();
        STARTS.incrementAndGet();
        latest = this;

        // An ensemble member has no mode until its peers are up, so answering is enough.
        boolean ensemble = config.keySet().stream().anyMatch(key -> key.matches("server\\.\\d+"));
        // The probes are impatient because Apache can leave one hanging while it starts.
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(30);
        for (String mode = mode(300); mode == null || (mode.isEmpty() && !ensemble); mode = mode(300)) {
            if (exited(20) || System.nanoTime() > deadline) {
                process.destroyForcibly();
                throw new IOException("the server did not come up, see " + dir);
            }
        }
    }

    public String ask(String fourLetterWord, int timeoutMillis) throws IOException {
        try (Socket socket = new Socket("127.0.0.1", port)) {
            socket.setSoTimeout(timeoutMillis);
            socket.getOutputStream().write(fourLetterWord.getBytes());
            return new String(socket.getInputStream().readAllBytes());
        }
    }

    /** The mode that "srvr" reports: empty while not serving, null while not answering. */
    public String mode(int timeoutMillis) {
        try {
            Matcher mode = Pattern.compile("Mode: (\\S+)").matcher(ask("srvr", timeoutMillis));
            return mode.find() ? mode.group(1) : "";
        } catch (IOException e) {
            return null;
        }
    }

    public void stop() {
        process.destroy();
        if (!exited(20_000)) {
            process.destroyForcibly();
            throw new IllegalStateException("the server ignored SIGTERM");
        }
    }

    /** Waits regardless of the interrupt flag, which some tests leave set. */
    private boolean exited(long millis) {
        return process.onExit().completeOnTimeout(null, millis, TimeUnit.MILLISECONDS).join() != null;
    }
}
