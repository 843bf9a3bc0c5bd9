import static org.apache.zookeeper.CreateMode.PERSISTENT;
import static org.apache.zookeeper.ZooDefs.Ids.OPEN_ACL_UNSAFE;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAdder;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.Op;
import org.apache.zookeeper.ZooKeeper;

/**
 * Loads an ensemble through Apache's Java client, and prints the requests answered each second.
 *
 * <p>Arguments: hosts, seconds of warm-up, seconds to measure, connections, requests in flight on
 * each, and the percentage of writes.
 */
public class Load {
    private static final int KEYS = 20_000;
    private static final byte[] VALUE = new byte[100];
    private static final LongAdder ANSWERED = new LongAdder();

    private record Traffic(ZooKeeper client, List<String> keys, int writePercent) {
        void send() {
            ThreadLocalRandom random = ThreadLocalRandom.current();
            String key = keys.get(random.nextInt(KEYS));
            if (random.nextInt(100) < writePercent) {
                client.setData(key, VALUE, -1, (code, path, context, stat) -> next(code), null);
            } else {
                client.getData(key, false, (code, path, context, data, stat) -> next(code), null);
            }
        }

        void next(int code) {
            if (code != 0) {
                System.err.println("a request failed: " + KeeperException.Code.get(code));
                Runtime.getRuntime().halt(1);
            }
            ANSWERED.increment();
            send();
        }
    }

    public static void main(String[] arguments) throws Exception {
        String[] hosts = arguments[0].split(",");
        int connections = Integer.parseInt(arguments[3]);
        List<Traffic> traffic = new ArrayList<>();
        List<String> keys = createKeys(hosts[0]);
        for (int index = 0; index < connections; index++) {
            ZooKeeper client = connect(hosts[index % hosts.length]);
            // A write puts the session after the creation of the keys.
            client.setData(keys.get(0), VALUE, -1);
            traffic.add(new Traffic(client, keys, Integer.parseInt(arguments[5])));
        }
        for (int sent = 0; sent < Integer.parseInt(arguments[4]); sent++) {
            traffic.forEach(Traffic::send);
        }

        sleep(arguments[1]);
        long began = System.nanoTime();
        long before = ANSWERED.sum();
        sleep(arguments[2]);
        System.out.println((ANSWERED.sum() - before) * 1e9 / (System.nanoTime() - began));
        Runtime.getRuntime().halt(0);
    }

    private static List<String> createKeys(String host) throws Exception {
        try (ZooKeeper client = connect(host)) {
            String root = "/java-" + Long.toHexString(client.getSessionId());
            client.create(root, null, OPEN_ACL_UNSAFE, PERSISTENT);
            List<String> keys = new ArrayList<>();
            while (keys.size() < KEYS) {
                List<Op> batch = new ArrayList<>();
                while (batch.size() < 1000) {
                    String key = root + "/key-" + keys.size();
                    keys.add(key);
                    batch.add(Op.create(key, VALUE, OPEN_ACL_UNSAFE, PERSISTENT));
                }
                client.multi(batch);
            }
            return keys;
        }
    }

    private static ZooKeeper connect(String host) throws Exception {
        ZooKeeper client = new ZooKeeper(host, 40_000, event -> {});
        client.exists("/", false);
        return client;
    }

    private static void sleep(String seconds) throws InterruptedException {
        Thread.sleep((long) (Double.parseDouble(seconds) * 1000));
    }
}
