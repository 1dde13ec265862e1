// Splits and moves regions, which Thrift1 cannot. hbase_admin.py runs this file.
// Arguments: ZOOKEEPER TABLE, then `split KEY...`, `move KEY HOST:PORT` or `spread`. Keys are in hex.

import java.util.*;
import java.util.concurrent.*;
import java.util.stream.Collectors;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.util.Bytes;

public class RegionAdmin {
  static Admin admin;
  static TableName table;
  static RegionLocator locator;

  public static void main(String[] arguments) throws Exception {
    var settings = HBaseConfiguration.create();
    settings.set("hbase.zookeeper.quorum", arguments[0]);
    settings.setInt("hbase.client.pause", 1);
    settings.setInt("hbase.client.retries.number", 300);
    try (Connection connection = ConnectionFactory.createConnection(settings)) {
      admin = connection.getAdmin();
      table = TableName.valueOf(arguments[1]);
      locator = connection.getRegionLocator(table);
      if (!admin.tableExists(table)) throw new TableNotFoundException(table);
      switch (arguments[2]) {
        case "split":
          split(Arrays.stream(arguments).skip(3).map(Bytes::fromHex).collect(Collectors.toList()));
          break;
        case "move":
          ServerName server = servers().stream()
              .filter(each -> each.getAddress().toString().equals(arguments[4]))
              .findAny()
              .orElseThrow(() -> new IllegalArgumentException("no live server " + arguments[4]));
          move(Bytes.fromHex(arguments[3]), server);
          break;
        default:
          spread();
      }
    }
  }

  /** Splits at the middle of the sorted keys, then both halves at once. */
  static void split(List<byte[]> keys) {
    if (keys.isEmpty()) return;
    int middle = keys.size() / 2;
    try {
      splitAt(keys.get(middle));
    } catch (Exception failure) {
      throw new CompletionException(failure);
    }
    var lower = CompletableFuture.runAsync(
        () -> split(keys.subList(0, middle)), task -> new Thread(task).start());
    split(keys.subList(middle + 1, keys.size()));
    lower.join();
  }

  static void splitAt(byte[] key) throws Exception {
    long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(2);
    while (true) {
      RegionInfo region = locate(key).getRegion();
      if (Bytes.equals(region.getStartKey(), key)) return;
      try {
        admin.splitRegionAsync(region.getRegionName(), key).get();
      } catch (ExecutionException | java.io.IOException refusal) {
        // A new region refuses until it has compacted its parent's files, which it does unasked.
        if (System.nanoTime() > deadline) throw refusal;
        Thread.sleep(200);
      }
    }
  }

  static void spread() throws Exception {
    List<ServerName> servers = servers();
    byte[][] starts = locator.getStartKeys();
    Arrays.sort(starts, Bytes.BYTES_COMPARATOR);
    for (int i = 0; i < starts.length; i++) move(starts[i], servers.get(i % servers.size()));
  }

  static void move(byte[] key, ServerName server) throws Exception {
    for (HRegionLocation at = locate(key); !server.equals(at.getServerName()); at = locate(key)) {
      admin.move(at.getRegion().getEncodedNameAsBytes(), server);
    }
  }

  static HRegionLocation locate(byte[] key) throws Exception {
    return locator.getRegionLocation(key, true);
  }

  static List<ServerName> servers() throws Exception {
    return admin.getRegionServers().stream().sorted().collect(Collectors.toList());
  }
}
