import static org.apache.zookeeper.CreateMode.PERSISTENT;
import static org.apache.zookeeper.ZooDefs.Ids.CREATOR_ALL_ACL;
import static org.apache.zookeeper.ZooDefs.Ids.OPEN_ACL_UNSAFE;

import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import org.apache.zookeeper.Op;
import org.apache.zookeeper.WatchedEvent;
import org.apache.zookeeper.Watcher.Event.EventType;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.data.Id;
import org.apache.zookeeper.data.Stat;

/** Uses Apache's Java client over TLS. The arguments are the members' secure addresses. */
public class TlsClient {
    public static void main(String[] hosts) throws Exception {
        System.setProperty("zookeeper.client.secure", "true");
        System.setProperty("zookeeper.clientCnxnSocket", "org.apache.zookeeper.ClientCnxnSocketNetty");
        byte[] large = new byte[500_000];
        Arrays.fill(large, (byte) 7);

        try (ZooKeeper writer = connect(hosts[0]); ZooKeeper reader = connect(hosts[1])) {
            CompletableFuture<WatchedEvent> event = new CompletableFuture<>();
            expect(null, reader.exists("/java/private", event::complete));
            writer.multi(List.of(
                    Op.create("/java", null, OPEN_ACL_UNSAFE, PERSISTENT),
                    Op.create("/java/private", large, CREATOR_ALL_ACL, PERSISTENT)));
            expect(EventType.NodeCreated, event.get().getType());
            expect(large, reader.getData("/java/private", false, null));

            Id owner = reader.getACL("/java/private", new Stat()).get(0).getId();
            expect(new Id("x509", "CN=ann,OU=Payments,O=Example"), owner);
            writer.setData("/java", "done".getBytes(), 0);
        }
    }

    private static ZooKeeper connect(String host) throws Exception {
        return new ZooKeeper(host, 30_000, event -> {});
    }

    private static void expect(Object expected, Object actual) {
        if (!Objects.deepEquals(expected, actual)) {
            throw new AssertionError("expected " + expected + ", but got " + actual);
        }
    }
}
