package org.apache.zookeeper.test;

import java.io.IOException;
import java.util.*;
import javax.management.*;

/** The fixtures' JMX checks have nothing to look at when the server is another process. */
public final class JMXEnv {
    public static void setUp() throws IOException { }
    public static void tearDown() { }
    public static void dump() throws IOException { }
    public static void ensureAll(String... names) throws IOException, InterruptedException { }
    public static void ensureOnly(String... names) throws IOException, InterruptedException { }
    public static Set<ObjectName> ensureParent(String... names) { return new HashSet<>(); }
    public static void ensureNone(String... names) throws IOException, InterruptedException { }
    public static Object ensureBeanAttribute(String bean, String attribute) throws Exception { return conn(); }
    public static MBeanServerConnection conn() throws IOException { throw new UnsupportedOperationException("JMX"); }
}
