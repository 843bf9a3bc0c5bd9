package org.apache.curator.test;

import external.Member;
import org.apache.zookeeper.server.quorum.QuorumPeerConfig;

/** What TestingServer and TestingCluster start. */
public class ZooKeeperServerEmbeddedAdapter implements ZooKeeperMainFace {
    private QuorumConfigBuilder builder;
    private int index;
    private volatile Member member;

    @Override public void configure(QuorumConfigBuilder builder, int index) {
        this.builder = builder;
        this.index = index;
    }

    @Override public void start() {
        try {
            java.util.Properties config = builder.buildConfigProperties(index);
            config.putIfAbsent("reconfigEnabled", QuorumPeerConfig.isReconfigEnabled());
            config.putIfAbsent("standaloneEnabled", QuorumPeerConfig.isStandaloneEnabled());
            member = new Member(config);
        } catch (Exception e) {
            throw new FailedServerStartException(e);
        }
    }

    @Override public void close() {
        if (member != null) member.stop();
    }

    @Override public void kill() { close(); }
    @Override public QuorumPeerConfig getConfig() throws Exception { return builder.buildConfig(index); }
}
