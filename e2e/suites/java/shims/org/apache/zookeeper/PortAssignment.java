package org.apache.zookeeper;

public final class PortAssignment {
    public static int unique() { return external.Member.nextPort(); }
}
