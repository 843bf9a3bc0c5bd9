import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.ZooDefs.Ids;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.data.Stat;

/**
 * Logs in through the JAAS sections named after the address. Prints for each the owner of a node
 * that it creates, or the error.
 */
public class SaslClient {
    public static void main(String[] arguments) throws Exception {
        System.setProperty("zookeeper.fips-mode", "false");
        for (int i = 1; i < arguments.length; i++) {
            System.setProperty("zookeeper.sasl.clientconfig", arguments[i]);
            try (ZooKeeper client = new ZooKeeper(arguments[0], 30_000, event -> {})) {
                String path = client.create("/n", null, Ids.CREATOR_ALL_ACL, CreateMode.EPHEMERAL_SEQUENTIAL);
                System.out.println(arguments[i] + " is " + client.getACL(path, new Stat()).get(0).getId().getId());
            } catch (KeeperException refusal) {
                System.out.println(arguments[i] + " is refused: " + refusal.code());
            }
        }
    }
}
