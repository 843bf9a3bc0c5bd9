package external;

import java.io.*;
import java.nio.file.Files;
import java.util.*;
import org.apache.zookeeper.server.quorum.*;

/** Takes the place of a test's in-process ensemble member. */
public final class Peer extends QuorumPeer {
    private final Map<String, Object> config = new HashMap<>();
    private final Map<Long, QuorumServer> view;
    private final File dataDir;
    private final long id;
    private Member member;

    public Peer(Map<Long, QuorumServer> view, File dataDir, File logDir, int clientPort, int electionAlg, long id,
                int tickTime, int initLimit, int syncLimit, int connectLimit, Object... unused) throws IOException {
        this.view = view;
        this.dataDir = dataDir;
        this.id = id;
        setMyid(id);
        config.putAll(Map.of("dataDir", dataDir.getAbsolutePath(), "clientPort", clientPort, "maxClientCnxns", 0,
            "tickTime", tickTime, "initLimit", initLimit, "syncLimit", syncLimit));
    }

    @Override public synchronized void start() {
        view.forEach((id, server) -> config.put("server." + id, server));
        config.put("localSessionsEnabled", areLocalSessionsEnabled());
        config.put("localSessionsUpgradingEnabled", isLocalSessionsUpgradingEnabled());
        config.put("reconfigEnabled", QuorumPeerConfig.isReconfigEnabled());
        try {
            Files.writeString(dataDir.toPath().resolve("myid"), Long.toString(id));
            member = new Member(config);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    @Override public void shutdown() {
        if (member != null) member.stop();
    }

    @Override public int getClientPort() { return (int) config.get("clientPort"); }
    @Override public Map<Long, QuorumServer> getVotingView() { return view; }

    @Override public synchronized ServerState getPeerState() {
        return switch (String.valueOf(member == null ? null : member.mode(5000))) {
            case "leader" -> ServerState.LEADING;
            case "follower" -> ServerState.FOLLOWING;
            case "observer" -> ServerState.OBSERVING;
            default -> ServerState.LOOKING;
        };
    }
}
