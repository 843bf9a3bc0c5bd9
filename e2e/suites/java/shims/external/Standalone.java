package external;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.*;
import org.apache.zookeeper.server.*;

/** Takes the place of a test's connection factory; the in-process server is never started. */
public final class Standalone extends NIOServerCnxnFactory {
    private final Map<String, Object> config = new HashMap<>();
    private Member member;

    public Standalone(int port, int maxClientCnxns) throws IOException {
        config.put("clientPort", port);
        config.put("maxClientCnxns", Math.max(maxClientCnxns, 0));
    }

    @Override public void startup(ZooKeeperServer unstarted, boolean start) throws IOException {
        config.put("dataDir", unstarted.getTxnLogFactory().getSnapDir().getAbsoluteFile().getParent());
        config.put("tickTime", unstarted.getTickTime());
        member = new Member(config);
    }

    @Override public void shutdown() {
        if (member != null) member.stop();
    }

    @Override public int getLocalPort() { return (int) config.get("clientPort"); }
    @Override public InetSocketAddress getLocalAddress() { return new InetSocketAddress("127.0.0.1", getLocalPort()); }
    @Override public Iterable<ServerCnxn> getConnections() { throw new UnsupportedOperationException("server internals"); }
}
