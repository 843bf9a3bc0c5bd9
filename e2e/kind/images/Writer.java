import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.RetryForever;

/**
 * Writes to the path in the second argument for as long as it runs. After each write it prints
 * its session and the addresses that Curator has adopted in place of the first argument.
 */
public class Writer {
    public static void main(String[] arguments) throws Exception {
        CuratorFramework curator = CuratorFrameworkFactory.newClient(arguments[0], new RetryForever(500));
        curator.start();
        while (true) {
            curator.setData().forPath(arguments[1]);
            var client = curator.getZookeeperClient();
            long session = client.getZooKeeper().getSessionId();
            System.out.printf("wrote %x %s%n", session, client.getCurrentConnectionString());
            Thread.sleep(300);
        }
    }
}
